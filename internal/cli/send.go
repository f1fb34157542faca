package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
	"github.com/pocketmq/mq/internal/operator"
	"github.com/pocketmq/mq/internal/operator/field"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
)

// A batch is sent once it has this many messages or bytes.
const (
	sendBatchLength = 1000
	sendBatchBytes  = 4 << 20
)

// sendOptions is what the send command is asked to do.
type sendOptions struct {
	template     mq.Message
	properties   []string
	lines, jsonl string
}

func (a *app) sendCommand() *cobra.Command {
	var s sendOptions
	cmd := &cobra.Command{
		Use: "send [TOPIC] [BODY...]", Short: "Send messages from arguments, standard input or a file",
		Long: `Send messages from arguments, standard input or a file.

Each BODY is one message. Without any, all of standard input is the body of one message.
All input is checked before anything is sent.`,
		Example: `  pocketmq send orders '{"total": 30}' --tag paid --key order-17
  pocketmq send images < photo.jpg
  pocketmq send logs --lines app.log
  pocketmq export orders | pocketmq send orders-copy --jsonl -`,
		ValidArgsFunction: a.completeArgs,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && s.jsonl == "" {
				return fail(exitInvalid, "TOPIC is missing")
			} else if len(args) > 1 && s.lines+s.jsonl != "" {
				return fail(exitInvalid, "give bodies or a file, not both")
			} else if len(args) > 0 && args[0] == "" {
				return fail(exitInvalid, "TOPIC is empty")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.send(cmd.Context(), &s, args) },
	}
	flags, m := cmd.Flags(), &s.template
	flags.Var(textFlag(&s.lines), "lines", "send each line of this `file` as a body; - is standard input")
	flags.Var(textFlag(&s.jsonl), "jsonl", "send the messages in this JSON Lines `file`, to TOPIC if it is given; - is standard input")
	flags.StringArrayVar(&m.Keys, "key", nil, "a `key` to find it by; may be repeated")
	flags.StringArrayVar(&s.properties, "property", nil, "a property, as `name=value`; may be repeated")
	flags.Var(positive(sizeFlag(&a.target.maxBody)), "max-body", "the broker's limit on a body (default 4MiB)")
	for _, f := range field.All {
		if f.Parse != nil {
			flags.Var(fieldFlag(m, f), f.Flag, f.Usage)
		}
		cmd.MarkFlagsMutuallyExclusive("jsonl", f.Flag)
	}
	cmd.MarkFlagsMutuallyExclusive("jsonl", "lines")
	cmd.MarkFlagsMutuallyExclusive("delay", "at")
	cmd.MarkFlagsMutuallyExclusive("lines", "dedup-key")
	return cmd
}

func (a *app) send(ctx context.Context, s *sendOptions, args []string) error {
	if len(args) > 0 {
		s.template.Topic = args[0]
		args = args[1:]
	}
	properties, err := input.Properties(s.properties)
	if err != nil {
		return fail(exitInvalid, "--property: %w", err)
	}
	s.template.Properties = properties
	_, addr, err := a.locate()
	if err != nil {
		return err
	}
	// The broker is opened only once the input has ended, so an export from the same directory can feed it.
	in, err := a.openInput(ctx, s, args)
	if err != nil {
		return err
	}
	defer in.close()
	v, err := a.checkInput(ctx, in, a.bodyLimit(in, addr != ""))
	if err != nil {
		return fmt.Errorf("%w; nothing was sent", err)
	}
	return a.withBroker(ctx, mq.Open, func(b *mq.Broker) error {
		missing, err := v.dryRun(ctx, b, in)
		if err != nil {
			return fmt.Errorf("%w; nothing was sent", err)
		}
		for _, topic := range missing {
			a.note("Creating topic %s.", topic)
		}
		return a.sendAll(ctx, b, in, v)
	})
}

type sentView struct {
	ID        mq.MessageID `json:"id"`
	QueueID   int          `json:"queue"`
	Offset    int64        `json:"offset"`
	Duplicate bool         `json:"duplicate"`
}

type sentSummary struct {
	Sent       int `json:"sent"`
	Duplicates int `json:"duplicates"`
}

func (a *app) sendAll(ctx context.Context, b *mq.Broker, in *source, v *inputSummary) error {
	progress := a.progress("Sending", int64(v.count))
	defer progress.stop()
	var total sentSummary
	var results []sentView // only of arguments, which are few
	batch := newBatch(b, v.hasQueues)
	defer batch.producer.Close()
	flush := func() error {
		first, last := batch.first, batch.last
		sent, err := batch.send(ctx)
		if err != nil && in.file != nil {
			return fmt.Errorf("%s, lines %d to %d: %w; the %s before them went through, and none after them",
				in.name, first, last, err, show.Count(total.Sent+total.Duplicates, "message"))
		}
		progress.add(len(sent))
		for _, r := range sent {
			if r.Duplicate {
				total.Duplicates++
			} else {
				total.Sent++
			}
			if in.file == nil {
				results = append(results, sentView(r))
			}
		}
		return err
	}
	if _, err := operator.Each(in.again(), 0, func(e entry) error {
		batch.add(e)
		if in.file != nil && (len(batch.messages) == sendBatchLength || batch.bytes >= sendBatchBytes) {
			return flush()
		}
		return nil
	}); err != nil {
		return err
	} else if err := flush(); err != nil {
		return err
	}
	progress.stop()
	if in.file == nil {
		return list(a, results, sentRow, "", "ID", "QUEUE:OFFSET", "STATE")
	} else if total.Duplicates > 0 {
		return a.report(total, "Sent %s, and skipped %s.", show.Count(total.Sent, "message"), show.Count(total.Duplicates, "duplicate"))
	}
	return a.report(total, "Sent %s.", show.Count(total.Sent, "message"))
}

func sentRow(r sentView) []string {
	state := "stored"
	if r.Duplicate {
		state = "duplicate"
	} else if r.Offset < 0 {
		state = "delayed"
	}
	return []string{string(r.ID), place(&mq.Record{QueueID: r.QueueID, Offset: r.Offset}), state}
}

// batch collects messages that are sent together.
type batch struct {
	producer    *mq.Producer
	messages    []mq.Message
	queues      []int // of the messages without a group, for which the producer asks in order
	bytes, turn int
	first, last int // their numbers in the input
}

func newBatch(b *mq.Broker, hasQueues bool) *batch {
	var opts mq.ProducerOptions
	batch := &batch{}
	if hasQueues {
		opts.SelectQueue = func(_ *mq.Message, queues int) int {
			queue := batch.queues[0]
			batch.queues = batch.queues[1:]
			if queue == jsonl.AnyQueue {
				queue = batch.turn
				batch.turn++
			}
			return queue % queues
		}
	}
	batch.producer = b.NewProducer(&opts)
	return batch
}

func (b *batch) add(e entry) {
	b.messages = append(b.messages, e.Message)
	b.bytes += e.size
	b.first, b.last = cmp.Or(b.first, e.number), e.number
	if e.Group == "" {
		b.queues = append(b.queues, e.queue)
	}
}

func (b *batch) send(ctx context.Context) ([]mq.SendResult, error) {
	if len(b.messages) == 0 {
		return nil, nil
	}
	defer func() { *b = batch{producer: b.producer, turn: b.turn} }()
	return b.producer.SendBatch(ctx, b.messages)
}
