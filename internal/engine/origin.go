package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
)

// A remote sender's last send is a mark, which commits with the messages and holds its number and results.

// senders spares a look-up for each send: it has the number of the last, for those that have sent lately.
type senders map[backend.Sender]uint64

const maxSenders = 4096

var errRepeat = errors.New("the send has been seen before")

func senderKey(s backend.Sender) []byte {
	return binary.BigEndian.AppendUint32(keys.SenderMarks.Bytes(s.Client[:]), s.Slot)
}

func (e *Engine) lastSend(s backend.Sender) (seq uint64, results codec.Reader) {
	value, _ := e.marks.Get(brokerMarks, senderKey(s), e.now().Steady)
	results = codec.Read(value)
	return results.Uint(), results
}

// mayHaveSeen reads nothing.
func (e *Engine) mayHaveSeen(o *backend.Origin) bool {
	last, known := e.senders[o.Sender]
	return !known || last >= o.Seq
}

func (e *Engine) hasSeen(o *backend.Origin) bool {
	if !e.mayHaveSeen(o) {
		return false
	}
	last, _ := e.lastSend(o.Sender)
	return last >= o.Seq
}

// sendOnce stores messages that have an origin, unless it has done so before.
func (e *Engine) sendOnce(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	o := messages[0].Origin
	if err := e.admit(ctx, messages, admission{origin: o, hasty: o.Hasty}); errors.Is(err, errRepeat) {
		return e.repeatResults(o, results)
	} else if err != nil {
		return err
	}
	e.accept(messages, results)
	e.remember(o, results)
	return nil
}

// remember makes a call its sender's last. The one result of a Prepare has the transaction's ID.
func (e *Engine) remember(o *backend.Origin, results []backend.Sent) {
	value := make(codec.Writer, 0, 10+24*len(results)).Uint(o.Seq)
	for i := range results {
		value = appendSent(value, results[i]).Bool(results[i].Duplicate)
	}
	e.marks.Put(brokerMarks, senderKey(o.Sender), value, e.now().Steady, int64(backend.OriginMemory))
	e.marked()
	if e.senders == nil || len(e.senders) >= maxSenders {
		e.senders = senders{}
	}
	e.senders[o.Sender] = o.Seq
}

func (e *Engine) repeatResults(o *backend.Origin, results []backend.Sent) error {
	seq, r := e.lastSend(o.Sender)
	for i := range results {
		results[i] = readSent(&r)
		results[i].Duplicate = r.Bool()
	}
	if seq != o.Seq || !r.OK() || len(r.Rest()) > 0 {
		return fmt.Errorf("%w: the origin has number %d, and its sender has made a different send with number %d", errs.ErrConflict, o.Seq, seq)
	}
	return nil
}

// repeatTx returns the transaction that a Prepare of this origin has stored. One that has met a checker is of no use to
// its caller any more, since the checker may have ruled out the local commit.
func (e *Engine) repeatTx(o *backend.Origin) (*txn.Tx, error) {
	var result [1]backend.Sent
	if err := e.repeatResults(o, result[:]); err != nil {
		return nil, err
	}
	if tx := e.txs.Find(result[0].ID); tx != nil && tx.Checks == 0 {
		return tx, nil
	}
	return nil, fmt.Errorf("%w: transaction %s was prepared, but had a check or a verdict before the answer arrived", errs.ErrOutcomeUnknown, result[0].ID)
}
