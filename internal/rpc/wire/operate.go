package wire

import (
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/mqtype"
)

// BrowseRequestOf converts to the wire.
func BrowseRequestOf(topic string, q backend.Query, from backend.Bookmark) *BrowseRequest {
	return &BrowseRequest{
		Topic: topic, Key: q.Key, From: PositionOf(q.From), Before: PositionOf(q.Before), Queues: Each(q.Queues, Narrow),
		Filter: FilterOf(q.Filter), Newest: q.Newest, Delayed: q.Delayed, Retrying: q.Retrying, Bookmark: BookmarkOf(from),
	}
}

// Query converts from the wire.
func (r *BrowseRequest) Query() backend.Query {
	return backend.Query{
		Key: r.GetKey(), From: r.GetFrom().Plain(), Before: r.GetBefore().Plain(), Queues: Each(r.GetQueues(), Widen),
		Filter: r.GetFilter().Plain(), Newest: r.GetNewest(), Delayed: r.GetDelayed(), Retrying: r.GetRetrying(),
	}
}

// BookmarkOf converts to the wire.
func BookmarkOf(b backend.Bookmark) *Bookmark {
	return &Bookmark{Done: b.Done, Topic: b.Topic, Low: b.Low, High: b.High}
}

// Plain converts from the wire.
func (b *Bookmark) Plain() backend.Bookmark {
	return backend.Bookmark{Done: b.GetDone(), Topic: b.GetTopic(), Low: b.GetLow(), High: b.GetHigh()}
}

// StatusOf converts to the wire.
func StatusOf(s mqtype.MessageStatus) *Status {
	return &Status{
		Group: s.ConsumerGroup, Consumer: s.Consumer, Reason: s.Reason, State: Status_State(Narrow(s.State)), Attempts: int64(s.Attempts), Until: timestampOf(s.Until),
	}
}

// Plain converts from the wire.
func (s *Status) Plain() mqtype.MessageStatus {
	return mqtype.MessageStatus{
		ConsumerGroup: s.GetGroup(), Consumer: s.GetConsumer(), Reason: s.GetReason(), State: mqtype.MessageState(s.GetState()),
		Attempts: int(s.GetAttempts()), Until: backend.TimeOf(Nanos(s.GetUntil())),
	}
}

// BlockedGroupOf converts to the wire.
func BlockedGroupOf(g backend.BlockedGroup) *BlockedGroup {
	return &BlockedGroup{MessageGroup: string(g.Group), Messages: g.Messages, Head: string(g.Head), Status: StatusOf(g.Status), Next: g.Next}
}

// Plain converts from the wire.
func (g *BlockedGroup) Plain() backend.BlockedGroup {
	return backend.BlockedGroup{Next: g.GetNext(), BlockedGroup: mqtype.BlockedGroup{
		Group: mqtype.MessageGroup(g.GetMessageGroup()), Messages: g.GetMessages(), Head: mqtype.MessageID(g.GetHead()), Status: g.GetStatus().Plain(),
	}}
}

// EventOf converts to the wire.
func EventOf(e mqtype.TraceEvent) *Event {
	return &Event{Kind: Event_Kind(Narrow(e.Kind)), At: timestampOf(e.At), Group: e.ConsumerGroup, Consumer: e.Consumer, Reason: e.Reason, Attempt: int64(e.Attempt)}
}

// Plain converts from the wire.
func (e *Event) Plain() mqtype.TraceEvent {
	return mqtype.TraceEvent{
		Kind: mqtype.TraceKind(e.GetKind()), At: backend.TimeOf(Nanos(e.GetAt())),
		ConsumerGroup: e.GetGroup(), Consumer: e.GetConsumer(), Reason: e.GetReason(), Attempt: int(e.GetAttempt()),
	}
}

// SelectionOf converts to the wire.
func SelectionOf(s backend.Selection) *Selection {
	return &Selection{All: s.All, ById: s.ByID, Ids: Each(s.IDs, record.ID.String), MessageGroup: s.Group, Filter: FilterOf(s.Filter)}
}

// Plain converts from the wire, and refuses a malformed ID.
func (s *Selection) Plain() (backend.Selection, error) {
	plain := backend.Selection{All: s.GetAll(), ByID: s.GetById() || len(s.GetIds()) > 0, Group: s.GetMessageGroup(), Filter: s.GetFilter().Plain()}
	for _, text := range s.GetIds() {
		id, err := backend.ParseID(text)
		if err != nil {
			return plain, err
		}
		plain.IDs = append(plain.IDs, id)
	}
	return plain, nil
}
