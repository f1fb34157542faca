package remoting

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"net/netip"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/errs"
)

// The bits of a message's system flag.
const (
	flagCompressed = 1
	flagPrepared   = 4
	flagCommit     = 8
	flagRollback   = 12
	txBits         = 12
	codecBits      = 7 << 8
	zlibCodec      = 3 << 8 // and so is none
)

// entry is a message as a client sends it.
type entry struct {
	flag       int32
	properties map[string]string
	body       []byte
}

// inflate reads what it allocates through a meter.
func inflate(body []byte, sysFlag int, meter func(io.Reader) io.Reader) ([]byte, error) {
	if sysFlag&flagCompressed == 0 {
		return body, nil
	}
	if codec := sysFlag & codecBits; codec != 0 && codec != zlibCodec {
		return nil, errs.Invalid("compression type %d is not supported; use zlib", codec>>8)
	}
	r, err := zlib.NewReader(bytes.NewReader(body))
	if err == nil {
		body, err = io.ReadAll(meter(io.LimitReader(r, maxFrame+1)))
	}
	if errors.Is(err, quota.ErrBusy) || errors.Is(err, context.Canceled) {
		return nil, err
	} else if err != nil {
		return nil, errs.Invalid("the compressed body cannot be read: %v", err)
	} else if len(body) > maxFrame {
		return nil, fmt.Errorf("%w: the body inflates to more than %d bytes", errs.ErrTooLarge, maxFrame)
	}
	return body, nil
}

// eachEntry goes through the body of a batch.
func eachEntry(body []byte, f func(entry)) error {
	s := scanner{rest: body}
	for n := 1; n == 1 || len(s.rest) > 0; n++ {
		s.take(4 + 4 + 4) // size, magic and checksum
		e := entry{flag: int32(s.uint32()), body: s.long(), properties: parseProperties(string(s.short()))}
		if s.failed {
			return errs.Invalid("message %d of the batch is cut short", n-1)
		} else if err := backend.CheckBatchLength(n); err != nil {
			return err
		}
		f(e)
	}
	return nil
}

// position stands in for RocketMQ's offset in the commit log. With a group and a topic, it names a message.
type position int64

const (
	// inRetryTopic is needed because a client names a retried message by the topic that it first came from.
	inRetryTopic position = 1 << 62
	// unplaced is the position of any delayed or half message.
	unplaced position = 1 << 61
)

func positionOf(queue int, offset int64) position {
	if offset == backend.Unplaced {
		return unplaced
	}
	return position(offset*topiclog.MaxQueues + int64(queue))
}

func (p position) place() backend.QueueOffset {
	p &^= inRetryTopic
	return backend.QueueOffset{Queue: int(p % topiclog.MaxQueues), Offset: int64(p / topiclog.MaxQueues)}
}

// parseHost returns an IPv4 address, which is zero for any other kind.
func parseHost(text string) netip.AddrPort {
	host, _ := netip.ParseAddrPort(text)
	if ip := host.Addr().Unmap(); ip.Is4() {
		return netip.AddrPortFrom(ip, host.Port())
	}
	return netip.AddrPortFrom(netip.IPv4Unspecified(), host.Port())
}

func appendHost(b []byte, host netip.AddrPort) []byte {
	return be.AppendUint32(append(b, host.Addr().AsSlice()...), uint32(host.Port()))
}

// offsetID is the ID that RocketMQ's broker gives a message, and that clients take apart.
func offsetID(store netip.AddrPort, at position) string {
	return fmt.Sprintf("%X", be.AppendUint64(appendHost(nil, store), uint64(at)))
}

// appendMessage appends a message as RocketMQ stores it.
func appendMessage(b []byte, m *backend.Record, store netip.AddrPort, at position, properties []byte) []byte {
	const magic = 0xDAA320A7
	start, client, body, storedAt := len(b), m.Payload.Client(), m.Payload.Body(), toMillis(m.StoredAt)
	for _, n := range []uint32{0, magic, crc32.ChecksumIEEE(body) & math.MaxInt32, uint32(m.Queue), uint32(client.Flag)} {
		b = be.AppendUint32(b, n)
	}
	b = be.AppendUint64(be.AppendUint64(b, uint64(max(m.Offset, 0))), uint64(at))
	b = be.AppendUint32(b, 0) // system flag
	b = appendHost(be.AppendUint64(b, uint64(cmp.Or(client.BornAt, storedAt))), parseHost(client.Host))
	b = appendHost(be.AppendUint64(b, uint64(storedAt)), store)
	b = be.AppendUint32(b, uint32(m.Payload.DeadLetter().Attempts))
	b = be.AppendUint64(b, 0) // position of the half message
	b = append(append(appendLong(b, body), byte(len(m.Topic))), m.Topic...)
	b = appendShort(b, properties)
	be.PutUint32(b[start:], uint32(len(b)-start))
	return b
}
