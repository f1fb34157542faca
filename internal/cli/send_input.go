package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/jsonl"
)

const (
	// largestBody is the most that any broker accepts.
	largestBody = 64 << 20
	// longestLine leaves room for a body in which every character is escaped.
	longestLine = 2*largestBody + 1<<20

	standardInput = "standard input"
)

// entry is a message of the input.
type entry struct {
	mq.Message
	queue  int
	number int // of its line or argument
	size   int
}

// source is the messages to send. It can be read twice: once to check it, and again to send it.
type source struct {
	*sendOptions
	bodies []string

	name   string
	reader io.Reader
	file   *os.File // the reader if that is a regular file, and otherwise a copy
	length int64    // of what the first reading has seen
	close  func()
}

func (a *app) openInput(ctx context.Context, s *sendOptions, bodies []string) (*source, error) {
	in := &source{sendOptions: s, bodies: bodies, name: s.lines + s.jsonl, close: func() {}}
	if len(bodies) > 0 {
		return in, nil
	}
	from, closeSource := a.Stdin, func() error { return nil }
	if in.name != "" && in.name != "-" {
		f, err := os.Open(in.name)
		if err != nil {
			return nil, err
		}
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			in.reader, in.file, in.close = f, f, func() { _ = f.Close() }
			return in, nil
		}
		from, closeSource = f, f.Close
	} else if a.StdinIsTerminal {
		a.note("Reading standard input; end it with Ctrl-D.")
	}
	stream := interruptible(ctx, from)
	if in.name == "" {
		defer stream.Close()
		body, err := io.ReadAll(io.LimitReader(stream, largestBody+1))
		if len(body) > largestBody {
			err = fail(exitInvalid, "standard input has more than 64 MiB, which is too much for one body")
		} else if err == nil && len(body) == 0 {
			err = fail(exitInvalid, "there is no BODY, and standard input is empty; to send an empty body, give ''")
		}
		in.bodies = []string{string(body)}
		return in, err
	}
	if in.name == "-" {
		in.name = standardInput
	}
	spool, err := os.CreateTemp("", "pocketmq-send-")
	if err != nil {
		return nil, errors.Join(fmt.Errorf("keeping a copy of %s: %w", in.name, err), stream.Close(), closeSource())
	}
	_ = os.Remove(spool.Name()) // where an open file can be removed, not even a kill leaves it behind
	in.reader, in.file = io.TeeReader(stream, spool), spool
	in.close = func() { _ = errors.Join(stream.Close(), closeSource(), spool.Close(), os.Remove(spool.Name())) }
	return in, nil
}

// at names the place of an error.
func (in *source) at(number int, err error) error {
	switch {
	case in.file != nil:
		return atLine(in.name, number, err)
	case len(in.bodies) > 1:
		return fmt.Errorf("body %d: %w", number, err)
	}
	return err
}

// first yields the entries for the first time. An error ends it.
func (in *source) first() iter.Seq2[entry, error] {
	if in.file == nil {
		return in.arguments
	}
	return func(yield func(entry, error) bool) {
		counted := &io.LimitedReader{R: in.reader, N: math.MaxInt64}
		in.scan(counted, yield)
		in.length = math.MaxInt64 - counted.N
	}
}

// again yields the same entries, also if the file has grown meanwhile.
func (in *source) again() iter.Seq2[entry, error] {
	if in.file == nil {
		return in.arguments
	}
	return func(yield func(entry, error) bool) { in.scan(io.NewSectionReader(in.file, 0, in.length), yield) }
}

func (in *source) arguments(yield func(entry, error) bool) {
	for i, body := range in.bodies {
		e := entry{Message: in.template, queue: jsonl.AnyQueue, number: i + 1, size: len(body)}
		e.Body = []byte(body)
		if !yield(e, nil) {
			return
		}
	}
}

func (in *source) scan(r io.Reader, yield func(entry, error) bool) {
	for line, err := range readLines(in.name, r, longestLine) {
		if err != nil {
			yield(entry{}, err)
			return
		}
		e, err := in.parse(line.text)
		if err != nil {
			yield(e, in.at(line.number, failure{err, exitInvalid}))
			return
		}
		e.number, e.size = line.number, len(line.text)
		if !yield(e, nil) {
			return
		}
	}
}

func (in *source) parse(line []byte) (e entry, err error) {
	if in.jsonl == "" {
		e.Message, e.queue = in.template, jsonl.AnyQueue
		e.Body = bytes.Clone(line)
		return e, nil
	}
	e.Message, e.queue, err = jsonl.Parse(line)
	e.Topic = cmp.Or(in.template.Topic, e.Topic)
	if err == nil && e.Topic == "" {
		err = errors.New(`"topic" is missing, and no TOPIC is given`)
	}
	return e, err
}
