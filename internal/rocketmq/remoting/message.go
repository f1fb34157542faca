package remoting

import (
	"cmp"
	"hash/crc32"
	"math"
	"net/netip"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

// The bits of a message's system flag.
const (
	flagCompressed = 1
	flagPrepared   = 4
	flagCommit     = 8
	flagRollback   = 12
	txBits         = 12
)

// Java reads the lengths of a message's topic and properties as signed numbers, of one and of two bytes.
const maxTopicName, maxPropertyBytes = math.MaxInt8, math.MaxInt16

// entry is a message as a client sends it.
type entry struct {
	flag       int32
	properties map[string]string
	body       []byte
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

// appendMessage appends a message as RocketMQ stores it. Its queue is as the client counts.
func appendMessage(b []byte, m *backend.Record, queue int, store netip.AddrPort, at position, properties []byte) []byte {
	const magic = 0xDAA320A7
	start, client, body, storedAt := len(b), m.Payload.Client(), m.Payload.Body(), toMillis(m.StoredAt)
	for _, n := range []uint32{0, magic, crc32.ChecksumIEEE(body) & math.MaxInt32, uint32(queue), uint32(client.Flag)} {
		b = be.AppendUint32(b, n)
	}
	b = be.AppendUint64(be.AppendUint64(b, uint64(max(m.Offset, 0))), uint64(at))
	b = be.AppendUint32(b, 0) // system flag
	b = appendHost(be.AppendUint64(b, uint64(cmp.Or(client.BornAt, storedAt))), parseHost(client.Host))
	b = appendHost(be.AppendUint64(b, uint64(storedAt)), store)
	b = be.AppendUint32(b, uint32(m.Payload.DeadLetter().Attempts))
	b = be.AppendUint64(b, 0) // position of the half message
	topic := m.Topic
	if len(topic) > maxTopicName { // It is a group's own, and a client goes by the original's topic anyway.
		topic = cmp.Or(m.Payload.DeadLetter().Topic, topic)
		topic = topic[:min(len(topic), maxTopicName)]
	}
	b = append(append(appendLong(b, body), byte(len(topic))), topic...)
	b = appendShort(b, properties)
	be.PutUint32(b[start:], uint32(len(b)-start))
	return b
}
