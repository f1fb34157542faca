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

func (sn *sending) lastSend(s backend.Sender) (seq uint64, results codec.Reader) {
	value, _ := sn.marks.Get(brokerMarks, senderKey(s), sn.now().Steady)
	results = codec.Read(value)
	return results.Uint(), results
}

// mayHaveSeen reads nothing.
func (sn *sending) mayHaveSeen(o *backend.Origin) bool {
	last, known := sn.senders[o.Sender]
	return !known || last >= o.Seq
}

func (sn *sending) hasSeen(o *backend.Origin) bool {
	if !sn.mayHaveSeen(o) {
		return false
	}
	last, _ := sn.lastSend(o.Sender)
	return last >= o.Seq
}

// sendOnceMayUnlock stores messages that have an origin, unless it has done so before.
func (sn *sending) sendOnceMayUnlock(ctx context.Context, messages []backend.Outgoing, results []backend.Sent) error {
	o := messages[0].Origin
	if err := sn.admitMayUnlock(ctx, messages, admission{origin: o, noWait: o.NoWait}); errors.Is(err, errRepeat) {
		return sn.repeatResults(o, results)
	} else if err != nil {
		return err
	}
	sn.accept(messages, results)
	sn.remember(o, results)
	return nil
}

// remember makes a call its sender's last. The one result of a Prepare has the transaction's ID.
func (sn *sending) remember(o *backend.Origin, results []backend.Sent) {
	value := make(codec.Writer, 0, 10+24*len(results)).Uint(o.Seq)
	for i := range results {
		value = appendSent(value, results[i]).Bool(results[i].Duplicate)
	}
	sn.marks.Put(brokerMarks, senderKey(o.Sender), value, sn.now().Steady, int64(backend.OriginMemory))
	sn.scheduleMarkExpiry()
	if sn.senders == nil || len(sn.senders) >= maxSenders {
		sn.senders = senders{}
	}
	sn.senders[o.Sender] = o.Seq
}

func (sn *sending) repeatResults(o *backend.Origin, results []backend.Sent) error {
	seq, r := sn.lastSend(o.Sender)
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
func (tr *transacting) repeatTx(o *backend.Origin) (*txn.Tx, error) {
	var result [1]backend.Sent
	if err := tr.sending.repeatResults(o, result[:]); err != nil {
		return nil, err
	}
	if tx := tr.txs.Find(result[0].ID); tx != nil && tx.Checks == 0 {
		return tx, nil
	}
	return nil, fmt.Errorf("%w: transaction %s was prepared, but had a check or a verdict before the answer arrived", errs.ErrOutcomeUnknown, result[0].ID)
}
