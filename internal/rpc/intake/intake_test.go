package intake_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/rpc/intake"
	"github.com/pocketmq/mq/internal/rpc/wire"
)

var sendRequest = new(wire.SendRequest).ProtoReflect().Descriptor()

func TestAnyBytesComeOutAsTheyWentIn(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range 100 {
		data := make([]byte, max(i%5*2*intake.SmallBytes+random.IntN(3)-1, 0))
		for j := range data {
			data[j] = byte(random.IntN(1 + i))
		}
		r := intake.Reader{Account: quota.New(1 << 30).Open(1), Type: sendRequest, MaxBytes: 1 << 20}
		message, err := r.Read(t.Context(), bytes.NewReader(data), -1)
		require.NoError(t, err)
		got, err := io.ReadAll(message)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, got))
	}
}

// All requests have about 200 KB, and there is room for 2 MiB.
func TestDecodedFormsCount(t *testing.T) {
	properties := map[string]string{}
	for i := range 25_000 {
		properties[strconv.FormatInt(int64(i), 36)] = ""
	}
	for name, c := range map[string]struct {
		messages []*wire.Message
		want     error
	}{
		"body":       {[]*wire.Message{{Body: make([]byte, 200_000)}}, nil},
		"messages":   {slices.Repeat([]*wire.Message{{}}, 70_000), quota.ErrBusy},
		"keys":       {[]*wire.Message{{Keys: slices.Repeat([]string{"k"}, 60_000)}}, quota.ErrBusy},
		"properties": {[]*wire.Message{{Properties: properties}}, quota.ErrBusy},
	} {
		binary, err := proto.Marshal(&wire.SendRequest{Messages: c.messages})
		require.NoError(t, err)
		text, err := protojson.Marshal(&wire.SendRequest{Messages: c.messages})
		require.NoError(t, err)
		afterGroup := slices.Concat([]byte{0x7b, 0x0a, 1, 0xff, 0x7c}, binary) // Decoding skips an unknown group.
		for i, data := range [][]byte{binary, afterGroup, text} {
			synctest.Test(t, func(t *testing.T) {
				budget := quota.New(48 << 20)
				require.NoError(t, budget.Open(1).Charge(t.Context(), 1<<30, 0))
				r := intake.Reader{Account: budget.Open(1), Type: sendRequest, MaxWait: time.Second}
				if i == 2 {
					r.Type = nil
				}
				_, err := r.Read(t.Context(), bytes.NewReader(data), int64(len(data)))
				require.ErrorIs(t, err, c.want, "%s, encoding %d", name, i)
			})
		}
	}
}
