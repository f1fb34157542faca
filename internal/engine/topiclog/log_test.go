package topiclog_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
)

const queues = 3

// entry is what the model knows of a message.
type entry struct {
	seq     uint64
	queue   int
	offset  int64
	at      clock.Instant
	id      record.ID
	key     string
	payload record.Payload
}

// model does the same things to a log and to a list.
type model struct {
	*rig
	random  *rand.Rand
	now     clock.Instant
	all     []entry // every message ever appended
	kept    []entry // those that should be readable
	visible int     // how many of all are published
	start   uint64
	offsets [queues]int64
}

func TestLogAgreesWithAList(t *testing.T) {
	for seed := range uint64(18) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{rig: newRig(t, []int64{0, 64 << 10, 16 << 20}[seed%3]), random: rand.New(rand.NewPCG(seed, 0))}
			defer m.close()
			steps := []func(){m.append, m.append, m.append, m.publish, m.publish, m.trim, m.removeAside, m.remove, m.remove, m.erase, m.restart, m.checkAudit}
			for range 100 {
				steps[m.random.IntN(len(steps))]()
				m.checkReads()
				m.checkSeeks()
				m.checkIndex()
				require.NoError(t, m.journal.Err())
			}

			m.publish()
			m.trimTo(m.End().Seq, nil)
			m.Remove(slices.Collect(m.Between(0, topiclog.Never)))
			m.Erase(true)
			require.Zero(t, m.Bytes())
			for _, table := range []keys.Table{keys.Chunks, keys.Aside, keys.Holes, keys.ByID, keys.ByKey, keys.Trace} {
				require.Zero(t, m.keysIn(table), "table %c", table)
			}
		})
	}
}

// append adds a few messages that share one time.
func (m *model) append() {
	m.now.Steady += int64(time.Millisecond)
	for range 1 + m.random.IntN(5) {
		e := entry{seq: uint64(len(m.all)), queue: m.random.IntN(queues), at: m.now}
		e.offset = m.offsets[e.queue]
		e.id = record.NewID(m.epoch, topicID, e.seq)
		head := record.Header{}.Encode()
		switch m.random.IntN(4) {
		case 0:
			e.key = m.key()
			head = record.Header{Keys: []string{e.key}}.Encode()
		case 1:
			e.id = record.NewID(m.epoch, topicID+1, e.seq)
			head = head.WithID(e.id)
		}
		body := bytes.Repeat([]byte{byte(e.seq)}, []int{0, 1, 10, 100, 200, 20 << 10}[m.random.IntN(6)])
		e.payload = slices.Concat(head, record.Payload(body))

		seq, offset := m.Append(e.queue, head, body, m.now)
		require.Equal(m.t, e.seq, seq)
		require.Equal(m.t, e.offset, offset)
		m.AddEvent(seq, 0, record.EncodeEvent(mqtype.TraceEvent{Kind: mqtype.TraceStored}))
		m.all = append(m.all, e)
		m.offsets[e.queue]++
	}
}

// key returns one of a few keys, each of which is a prefix of the next.
func (m *model) key() string { return "kkk"[m.random.IntN(3):] }

func (m *model) publish() {
	m.commit(m.random.IntN(2) == 0)
	m.kept = append(m.kept, m.all[m.visible:]...)
	m.visible = len(m.all)
}

// restart also checks that an append without a commit leaves no trace.
func (m *model) restart() {
	m.publish()
	m.Append(0, record.Header{Keys: []string{m.key()}}.Encode(), nil, m.now)
	m.Seal()
	m.reopen()
}

func (m *model) trim() {
	to := m.start + m.random.Uint64N(uint64(m.visible)-m.start+1)
	var keep []uint64
	m.kept = slices.DeleteFunc(m.kept, func(e entry) bool {
		cut := m.start <= e.seq && e.seq < to
		if cut && m.random.IntN(4) == 0 {
			keep = append(keep, e.seq)
			return false
		}
		return cut
	})
	m.trimTo(to, keep)
	m.startFrom(to)
}

// startFrom moves the start to the first readable message from seq on.
func (m *model) startFrom(seq uint64) { m.start = m.first(func(e entry) bool { return e.seq >= seq }) }

// remove takes messages from anywhere: set aside, at the start, in the middle and at the end.
func (m *model) remove() {
	var removed []topiclog.Message
	m.kept = slices.DeleteFunc(m.kept, func(e entry) bool {
		if m.random.IntN(4) > 0 {
			return false
		}
		message, ok := m.Get(e.seq)
		require.True(m.t, ok)
		removed = append(removed, message)
		return true
	})
	m.Remove(removed)
	m.startFrom(m.start)
}

func (m *model) removeAside() {
	if i := m.random.IntN(4); i < len(m.kept) && m.kept[i].seq < m.start {
		aside, ok := m.Get(m.kept[i].seq)
		require.True(m.t, ok)
		m.Remove([]topiclog.Message{aside})
		m.kept = slices.Delete(m.kept, i, i+1)
	}
}

func (m *model) erase() { m.Erase(true) }

// where returns the sequence numbers of the readable messages that match.
func (m *model) where(match func(entry) bool) (seqs []uint64) {
	for _, e := range m.kept {
		if match(e) {
			seqs = append(seqs, e.seq)
		}
	}
	return seqs
}

// first returns the first of those, or the end.
func (m *model) first(match func(entry) bool) uint64 {
	return append(m.where(match), uint64(m.visible))[0]
}

func (m *model) anySeq() uint64 { return m.random.Uint64N(uint64(len(m.all)) + 2) }

func (m *model) checkReads() {
	messages := slices.Collect(m.Between(0, topiclog.Never))
	require.Len(m.t, messages, len(m.kept))
	var size int64
	for i, got := range messages {
		want := m.kept[i]
		require.True(m.t, got.Seq == want.seq && got.Queue == want.queue && got.Offset == want.offset && got.At() == want.at &&
			m.ID(got) == want.id && bytes.Equal(got.Payload, want.payload), "message %d", want.seq)
		size += int64(len(want.payload))
	}
	for _, e := range m.all[m.visible:] {
		size += int64(len(e.payload))
	}
	require.Equal(m.t, size, m.Bytes())
	require.EqualValues(m.t, len(m.kept), m.Count())
	require.Equal(m.t, []uint64{m.start, uint64(m.visible), uint64(len(m.all))}, []uint64{m.Start().Seq, m.End().Seq, m.Appended().Seq})

	seq := m.anySeq()
	_, ok := m.Get(seq)
	require.Equal(m.t, m.where(func(e entry) bool { return e.seq == seq }) != nil, ok, "message %d", seq)
	before := m.where(func(e entry) bool { return e.seq < seq })
	previous, ok := m.Previous(seq)
	require.Equal(m.t, before != nil, ok)
	if ok {
		require.Equal(m.t, slices.Max(before), previous.Seq)
	}
}

func (m *model) checkSeeks() {
	wall := m.random.Int64N(m.now.Steady/int64(time.Millisecond)+2) * int64(time.Millisecond)
	reached := func(e entry) bool { return e.at.Wall() >= wall }
	seq := m.SeekTime(func(at clock.Instant) bool { return at.Wall() >= wall })
	require.Equal(m.t, m.where(reached), m.where(func(e entry) bool { return e.seq >= seq }))

	queue := m.random.IntN(queues)
	offset := m.random.Int64N(m.offsets[queue] + 2)
	seq = m.SeekOffsets(func(q int) int64 {
		if q == queue {
			return offset
		}
		return topiclog.Never
	})
	require.Equal(m.t, m.where(func(e entry) bool { return e.queue == queue && e.offset >= offset }),
		m.where(func(e entry) bool { return e.queue == queue && e.seq >= seq }))

	seq = min(m.anySeq(), uint64(m.visible))
	var offsets [queues]int64
	copy(offsets[:], m.OffsetsAt(seq))
	require.Equal(m.t, m.where(func(e entry) bool { return e.seq >= seq }),
		m.where(func(e entry) bool { return e.offset >= offsets[e.queue] }), "offsets at %d", seq)
}

// checkAudit also checks that no more is stored than a third above the messages, with what each chunk and placeholder costs.
func (m *model) checkAudit() {
	m.publish()
	m.Erase(true)
	var a topiclog.Audit
	var stored, allowed int64
	m.journal.ScanPrefix(keys.Of(topicID), func(key, value []byte) bool {
		_, table, rest, _ := keys.Split(key)
		require.NoError(m.t, a.Visit(audit.Entry{Table: table, Key: rest, Value: value}))
		if table == keys.Chunks {
			stored += int64(len(value))
			allowed += 100
		}
		return true
	})
	require.NoError(m.t, a.Finish())
	require.EqualValues(m.t, len(m.kept), a.Count())
	require.LessOrEqual(m.t, stored, allowed+m.Bytes()*4/3+41<<10, "One chunk may straddle the start.")
}

func (m *model) checkIndex() {
	key, from, limit := m.key(), m.anySeq(), 1+m.random.IntN(4)
	want := m.where(func(e entry) bool { return e.key == key && e.seq >= from })
	found, _ := m.FindKey(key, from, limit)
	require.Equal(m.t, want[:min(limit, len(want))], seqsOf(found))

	if seq := m.anySeq(); seq < uint64(m.visible) {
		want := m.where(func(e entry) bool { return e.seq == seq })
		require.Equal(m.t, want, seqsOf(m.FindID(m.all[seq].id)))
		require.Empty(m.t, m.FindID(record.NewID(m.epoch+1, topicID, seq)), "an ID from another run")
		events := 0
		m.Events(seq, func(uint64, []byte) { events++ })
		require.Len(m.t, want, events)
	}
}

func TestDamagedChunkFailsTheJournal(t *testing.T) {
	first := keys.In(topicID, keys.Chunks).Uint(0)
	for name, damage := range map[string]func(r *rig, value []byte){
		"missing":   func(r *rig, _ []byte) { r.journal.Delete(first) },
		"empty":     func(r *rig, _ []byte) { r.journal.Set(first, nil) },
		"cut short": func(r *rig, value []byte) { r.journal.Set(first, value[:len(value)-1]) },
		"headless":  func(r *rig, value []byte) { r.journal.Set(first, value[1:]) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			defer r.close()
			r.fill(1)
			r.fill(1)
			value, ok := r.journal.Get(first)
			require.True(t, ok)
			damage(r, value)
			require.Empty(t, r.held())
			require.ErrorIs(t, r.journal.Err(), storage.ErrCorrupt)
		})
	}
}
