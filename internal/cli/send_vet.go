package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/cli/show"
	"github.com/pocketmq/mq/internal/engine"
	"github.com/pocketmq/mq/internal/record"
)

// maxKinds bounds the memory for input whose every line has another topic.
const maxKinds = 1 << 16

// kind is all that a topic's configuration cares about in a message.
type kind struct {
	topic            string
	grouped, delayed bool
}

// vetting is what a first reading has learnt about the input. Whether a broker accepts all of it depends only
// on a few witnesses: the first message of each kind, the largest and the latest.
type vetting struct {
	count           int
	hasQueues       bool
	kinds           map[kind]int // the number of the first entry
	largest, latest entry
}

// vet reads the input, and refuses what no broker would accept.
func (a *app) vet(ctx context.Context, in *input) (*vetting, error) {
	total := int64(show.Unknown)
	if a.StdinIsTerminal && in.name == standardInput {
		total = 0 // somebody is typing
	}
	progress := a.progress("Checking", total)
	defer progress.Stop()
	v := &vetting{kinds: map[kind]int{}}
	_, err := each(in.first(), 0, func(e entry) error {
		out := backend.Outgoing{Topic: e.Topic, Head: record.Head(string(e.Group), e.Tag, e.Keys, e.Properties, e.DedupKey), Body: e.Body, Delay: e.Delay}
		if !e.DeliverAt.IsZero() {
			out.DeliverAt = max(e.DeliverAt.UnixNano(), 1)
		}
		if err := engine.CheckMessage(&out, largestBody); err != nil {
			return in.at(e.number, err)
		}
		if k := (kind{e.Topic, e.Group != "", out.Delayed()}); v.kinds[k] == 0 {
			if v.kinds[k] = e.number; len(v.kinds) > maxKinds {
				return in.at(e.number, fail(exitInvalid, "the input has too many topics; split it"))
			}
		}
		if len(e.Body) > len(v.largest.Body) {
			v.largest = e
		}
		if e.DeliverAt.After(v.latest.DeliverAt) {
			v.latest = e
		}
		v.count, v.hasQueues = v.count+1, v.hasQueues || e.queue >= 0
		progress.Add(1)
		return ctx.Err()
	})
	return v, err
}

func (v *vetting) topics() []string {
	var topics []string
	for k := range maps.Keys(v.kinds) {
		topics = append(topics, k.topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// impossibleTopic is a name that every broker refuses.
const impossibleTopic = "(end of rehearsal)"

// rehearse finds what this broker would refuse because of its options or its topics' settings, which a
// client cannot all know. It sends each witness in a batch with a message that has to be refused. A batch is
// stored whole or not at all, and its error is about the first message at fault.
func (v *vetting) rehearse(ctx context.Context, b *mq.Broker, in *input) error {
	witnesses := []entry{v.largest, v.latest}
	for k, number := range v.kinds {
		e := entry{Message: mq.Message{Topic: k.topic}, number: number}
		if k.grouped {
			e.Group = "any"
		}
		if k.delayed {
			e.Delay = 1
		}
		witnesses = append(witnesses, e)
	}
	witnesses = slices.DeleteFunc(witnesses, func(e entry) bool { return e.number == 0 })
	slices.SortStableFunc(witnesses, func(x, y entry) int { return cmp.Compare(x.number, y.number) })

	producer := b.NewProducer(nil)
	defer producer.Close()
	for _, e := range witnesses {
		_, err := producer.SendBatch(ctx, []mq.Message{e.Message, {Topic: impossibleTopic}})
		if err == nil {
			return errors.New("the broker has accepted a topic name that is invalid")
		} else if strings.Contains(err.Error(), impossibleTopic) {
			continue
		} else if code := exitCode(err); code == exitInvalid || code == exitNotFound || code == exitDenied {
			return in.at(e.number, fail(code, "%s", strings.TrimPrefix(describe(err), "send batch: message 0: ")))
		}
		return err
	}
	return nil
}
