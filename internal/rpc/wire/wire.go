// Package wire is the network schema in Go, with conversions to and from the backend's plain data. The files
// that end in .pb.go and .connect.go come from proto/generate.
//
// [To] and [From] convert configuration, statistics and other data whose fields match by name. A type X that carries
// messages or receipts, or has to be checked, has the pair XOf and X.Plain instead. All take nil for the zero value.
//
// A field's number and meaning never change, since clients and nodes of the last release talk to this one.
package wire

import (
	"fmt"
	"math"
	http "net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pocketmq/mq/internal/errs"
)

// The headers of a request; see Session.
const (
	SessionHeader = "Pocketmq-Session"
	CallHeader    = "Pocketmq-Call"
	CancelHeader  = "Pocketmq-Cancel"
	StaleHeader   = "Pocketmq-Stale"
	// ForwardedHeader is added by a member of a cluster that passes a request on. LeaderHeader then has the address that it has
	// passed it to, if the client may go there itself.
	ForwardedHeader = "Pocketmq-Forwarded"
	LeaderHeader    = "Pocketmq-Leader"
	// ShardHeader has the number of the shard that a request is for, and PeerHeader marks one from another shard.
	ShardHeader = "Pocketmq-Shard"
	PeerHeader  = "Pocketmq-Peer"
	// BusyHeader in a response says that the server has had no memory for the request, which may be made again. In a
	// request it says that the client will do so for as long as it takes.
	BusyHeader = "Pocketmq-Busy"
	// KeptHeader is one of a response. The answer takes much of the server's memory until a Hello confirms it.
	KeptHeader = "Pocketmq-Kept"
)

// A client renews its session once a Pulse, and the session outlasts its last request by so many Pulses.
const (
	Pulse  = time.Second
	Pulses = 5
)

// MaxSlots is how many slots a session has.
const MaxSlots = 1 << 17

// ErrNoSlot refuses a call beyond MaxSlots.
var ErrNoSlot = fmt.Errorf("%w: a client may have %d calls at once", errs.ErrTooLarge, MaxSlots)

// Call names a call within a session. A slot has one at a time.
type Call struct {
	Slot uint32
	Seq  uint64
}

// String returns the value of CallHeader.
func (c Call) String() string {
	return strconv.FormatUint(uint64(c.Slot), 10) + "." + strconv.FormatUint(c.Seq, 10)
}

// ParseCall reverses String.
func ParseCall(text string) (Call, error) {
	first, second, _ := strings.Cut(text, ".")
	slot, slotErr := strconv.ParseUint(first, 10, 32)
	seq, seqErr := strconv.ParseUint(second, 10, 64)
	if slotErr != nil || seqErr != nil {
		return Call{}, errs.Invalid("the header %s is %.40q, not two numbers with a dot between", CallHeader, text)
	}
	return Call{uint32(slot), seq}, nil
}

// Each converts a list.
func Each[From, To any](items []From, convert func(From) To) []To {
	if len(items) == 0 {
		return nil
	}
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = convert(items[i])
	}
	return converted
}

// Narrow keeps a number that does not fit as far out of range as it can, so that the broker refuses it.
func Narrow[T ~int | ~int64](n T) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }

// Widen reverses Narrow.
func Widen(n int32) int { return int(n) }

// DurationOf leaves zero out.
func DurationOf(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

// TimeOf takes Unix nanoseconds, and leaves zero out.
func TimeOf(nanos int64) *timestamppb.Timestamp {
	if nanos == 0 {
		return nil
	}
	return &timestamppb.Timestamp{Seconds: nanos / 1e9, Nanos: int32(nanos % 1e9)}
}

// Nanos reverses TimeOf. A time beyond the range of the result becomes the nearest within it.
func Nanos(t *timestamppb.Timestamp) int64 {
	if t == nil {
		return 0
	}
	since := durationpb.Duration{Seconds: t.GetSeconds(), Nanos: t.GetNanos()}
	return min(max(int64(since.AsDuration()), 1), math.MaxInt64-1)
}

// ToShard returns the header of the requests for one.
func ToShard(shard int) http.Header { return http.Header{ShardHeader: {strconv.Itoa(shard)}} }
