package admin

import (
	"errors"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/input"
)

// goneLetter is the page of a dead letter that is no longer there, which leads to the message that it was made of. It
// returns notFound if there can have been no such letter.
func (v *request) goneLetter(group string, notFound error) (page, error) {
	id, idErr := input.ID(v.params.Get("id"))
	g, err := v.broker.ConsumerGroup(v.ctx, group)
	if idErr != nil || err != nil {
		return page{}, notFound
	}
	data := struct {
		Group, ID string
		// Origin has the message, or nothing if that is gone too.
		Origin []messageRow
	}{Group: g.Name, ID: id}
	for _, topic := range operator.TopicsOf(g) {
		r, err := v.broker.FindByID(v.ctx, topic, mq.MessageID(id))
		if err == nil {
			data.Origin = []messageRow{rowOf(r)}
			break
		} else if !errors.Is(err, mq.ErrNotFound) {
			return page{}, err
		}
	}
	err = v.addStates(data.Origin)
	return page{template: "gone-letter", Title: "No longer a dead letter", Section: "dead-letters", Live: true, Data: data}, err
}
