package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/engine/txn"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// The marks of dedup keys stay where they are when a topic grows. A new part asks the earlier ones about each key that they
// may have had, until they have outlived their cuts. They take no new message with such a key, so an answer stays good enough.

// inheritedKeys has what earlier shards have said of dedup keys, by topic and key.
type inheritedKeys map[[2]string]inheritedKey

type inheritedKey struct {
	backend.HeldKey
	shard int
}

func (t *topic) inheritedKey(key []byte) inheritedKey {
	if t.engine.inherited == nil {
		return inheritedKey{}
	}
	return t.engine.inherited[[2]string{t.Name, string(key)}]
}

// keyQuery is a question for one shard.
type keyQuery struct {
	shard int
	backend.KeyQuery
}

// maxQueryKeys bounds a question, whose heads are cut down to the key and the mode.
const maxQueryKeys = 1024

// keyQueries returns what has to be asked about some messages.
func (sn *sending) keyQueries(messages []backend.Outgoing) (queries []*keyQuery) {
	for i := range messages {
		m := &messages[i]
		t := sn.catalog.topics[m.Topic]
		if t == nil || t.Part == nil || len(t.Part.Earlier) == 0 || t.dedupKey(m.Head) == nil || backend.KeepsQueue(m.Head, m.Queue) {
			continue
		}
		head := record.Header{DedupKey: string(t.dedupKey(m.Head)), DedupMode: m.Head.DedupMode()}.Encode()
		for _, shard := range t.Part.FormerOwners(m.Head) {
			if !slices.Contains(t.Part.Earlier, shard) {
				continue
			}
			at := slices.IndexFunc(queries, func(q *keyQuery) bool { return q.shard == shard && q.Topic == t.Name && len(q.Messages) < maxQueryKeys })
			if at < 0 {
				at = len(queries)
				queries = append(queries, &keyQuery{shard, backend.KeyQuery{Topic: t.Name}})
			}
			queries[at].Messages = append(queries[at].Messages, backend.KeyedMessage{Head: head, Later: sn.dueLater(m)})
		}
	}
	return queries
}

// inheritKeysMayUnlock asks other shards, without the lock, about the keys of messages that are to be stored now.
func (sn *sending) inheritKeysMayUnlock(ctx context.Context, messages []backend.Outgoing, a admission) (inheritedKeys, error) {
	if !sn.sharded() || a.half && !a.plain || !sn.admissionMayRead(messages, admission{}) {
		return nil, nil
	}
	if a.source != nil { // An ack counts even if its consumer is stopping.
		ctx = context.WithoutCancel(ctx)
	}
	if a.background || a.noWait { // Others wait behind it.
		ctx = backend.WithPatience(ctx, time.Second)
	}
	inherited := inheritedKeys{}
	for _, q := range sn.keyQueries(messages) {
		sn.unlock()
		held, err := sn.cfg.HeldKeys(ctx, q.shard, q.KeyQuery)
		sn.lock()
		if err := sn.checkInterrupted(ctx); err != nil {
			return nil, err
		}
		if err != nil || len(held.Keys) != len(q.Messages) {
			return nil, fmt.Errorf("%w: shard %d may hold a DedupKey from before topic %q grew, and does not say: %s", errs.ErrMoved, q.shard, q.Topic, fmt.Sprint(err))
		}
		for i, key := range held.Keys {
			if key.Duplicate || key.Replaces {
				inherited[[2]string{q.Topic, string(q.Messages[i].Head.Field(record.DedupKey))}] = inheritedKey{key, q.shard}
			}
		}
		if t := sn.catalog.topics[q.Topic]; t != nil && held.Final {
			t.forgetEarlier(q.shard)
		}
	}
	return inherited, nil
}

// keyedMessages returns the heads of those of a transaction's messages that have a dedup key.
func (tr *transacting) keyedMessages(tx *txn.Tx) (messages []backend.Outgoing) {
	for _, h := range tr.txs.Halves(tx) {
		if h.Payload.Has(record.DedupKey) {
			m := backend.Outgoing{Topic: tr.catalog.topicsByID[h.Topic].Name, Head: h.Payload, Queue: backend.AnyQueue}
			m.DeliverAt = h.Payload.Number(record.DeliverAt)
			messages = append(messages, m)
		}
	}
	return messages
}

// replaceInherited has an earlier shard recall the delayed message whose place a new one takes.
func (t *topic) replaceInherited(head record.Payload, key []byte) {
	if held := t.inheritedKey(key); held.Replaces && head.DedupMode() == mqtype.DedupReplace {
		t.engine.sharding.addDecision(stored.Decision{ID: held.ID.String(), Shards: []int{held.shard}, Replaced: t.Name})
		t.engine.noteChore()
	}
}

func (sh *sharding) HeldKeys(ctx context.Context, q backend.KeyQuery) (held backend.HeldKeys, err error) {
	look := func(t *topic) {
		held = backend.HeldKeys{Keys: make([]backend.HeldKey, len(q.Messages))}
		for i, m := range q.Messages {
			if sent, duplicate := t.findDuplicate(m.Head, m.Later); duplicate {
				held.Keys[i].Sent = sent
			} else if timer, ok := t.findReplaced(m.Head); ok {
				held.Keys[i] = backend.HeldKey{Sent: backend.Sent{ID: timer.ID()}, Replaces: true}
			}
		}
	}
	err = sh.read(ctx, func() error {
		t, err := sh.catalog.loadTopicMayUnlock(ctx, q.Topic, look)
		if err != nil {
			return err
		}
		if t.Part != nil && slices.ContainsFunc(t.oldTxs(), func(tx *txn.Tx) bool { return tx.Plain }) { // It is about to take its keys.
			return errMoved(t.Name)
		}
		look(t)
		held.Final = t.outlivedCut()
		for _, m := range q.Messages {
			t.saveAcksBefore(m.Head, m.Head.Field(record.DedupKey))
		}
		return sh.awaitConfirmed(ctx)
	})
	return held, err
}
