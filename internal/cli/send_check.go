package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/storage/memstore"
)

const (
	// maxKinds bounds the memory for input whose every line has another topic.
	maxKinds = 1 << 16
	// defaultMaxBody is the default of a broker's limit on bodies.
	defaultMaxBody = 4 << 20
)

// kind is all that a topic's configuration cares about in a message.
type kind struct {
	topic            string
	grouped, delayed bool
}

// inputSummary is what a first reading has learnt about the input.
type inputSummary struct {
	count     int
	hasQueues bool
	kinds     map[kind]int // the number of the first entry
	latest    entry
}

// bodyLimit returns the limit to check bodies against. A server does not tell its own, so --max-body stands for it.
// Input that is sent in one batch needs no such guess, since a batch is stored whole or not at all.
func (a *app) bodyLimit(in *source, served bool) int64 {
	if a.target.maxBody == 0 && served && in.file == nil {
		return largestBody
	}
	return cmp.Or(a.target.maxBody, defaultMaxBody)
}

// checkInput reads the input, and refuses what is wrong whatever the topics' settings are.
func (a *app) checkInput(ctx context.Context, in *source, maxBody int64) (*inputSummary, error) {
	total := int64(unknownTotal)
	if a.StdinIsTerminal && in.name == standardInput {
		total = 0 // somebody is typing
	}
	progress := a.progress("Checking", total)
	defer progress.stop()
	v := &inputSummary{kinds: map[kind]int{}}
	_, err := operator.Each(in.first(), 0, func(e entry) error {
		out := bridge.Get[mq.Broker, mq.Options]().Outgoing(&e.Message)
		if err := rules.CheckMessage(&out, largestBody); err != nil {
			return in.at(e.number, err)
		}
		if int64(len(e.Body)) > maxBody {
			return in.at(e.number, fail(exitInvalid, "the body has %d bytes, and the limit is %d; for a broker that takes more, give its --max-body", len(e.Body), maxBody))
		}
		if k := (kind{e.Topic, e.Group != "", out.Delayed()}); v.kinds[k] == 0 {
			v.kinds[k] = e.number
			if len(v.kinds) > maxKinds {
				return in.at(e.number, fail(exitInvalid, "the input has too many topics; split it"))
			}
		}
		if e.DeliverAt.After(v.latest.DeliverAt) {
			v.latest = e
		}
		v.count++
		v.hasQueues = v.hasQueues || e.queue >= 0
		progress.add(1)
		return ctx.Err()
	})
	return v, err
}

// samples returns, in the input's order, the few messages that decide whether topics take all of it: the first of
// each kind, and the one that is due last.
func (v *inputSummary) samples() (samples []entry) {
	if e := v.latest; e.number > 0 {
		e.Body = nil
		samples = append(samples, e)
	}
	for k, number := range v.kinds {
		e := entry{Message: mq.Message{Topic: k.topic}, number: number}
		if k.grouped {
			e.Group = "any"
		}
		if k.delayed {
			e.Delay = 1
		}
		samples = append(samples, e)
	}
	slices.SortStableFunc(samples, func(x, y entry) int { return cmp.Compare(x.number, y.number) })
	return samples
}

// dryRun sends the samples to a broker in memory whose topics are like b's, so the rules stay a broker's own, and
// b is only read. It returns the topics that sending will create.
func (v *inputSummary) dryRun(ctx context.Context, b *mq.Broker, in *source) (missing []string, _ error) {
	scratch, err := mq.OpenStore(memstore.New(), &mq.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	producer := scratch.NewProducer(nil)
	defer producer.Close()
	for _, e := range v.samples() {
		exists := true
		_, err = scratch.Topic(ctx, e.Topic)
		if errors.Is(err, mq.ErrNotFound) {
			exists, err = copyTopic(ctx, b, scratch, e.Topic)
		}
		if err == nil {
			_, err = producer.Send(ctx, e.Message)
		}
		if code := exitCode(err); code == exitInvalid || code == exitNotFound || code == exitDenied {
			return nil, in.at(e.number, fail(code, "%s", strings.TrimPrefix(describe(err), "send: ")))
		} else if err != nil {
			return nil, err
		} else if !exists {
			missing = append(missing, e.Topic)
		}
	}
	slices.Sort(missing)
	return missing, nil
}

// copyTopic declares a topic with the type and permission that it has in another broker. If it is missing there, the
// error says whether a send would create it.
func copyTopic(ctx context.Context, from, to *mq.Broker, name string) (exists bool, _ error) {
	t, err := from.Topic(ctx, name)
	if errors.Is(err, mq.ErrNotFound) {
		_, err = bridge.Get[mq.Broker, mq.Options]().PartsOf(from).Backend.QueueCount(ctx, name)
		return false, err
	} else if err == nil {
		_, err = to.DeclareTopic(ctx, name, &mq.TopicConfig{Type: t.Config.Type, Perm: t.Config.Perm})
	}
	return true, err
}
