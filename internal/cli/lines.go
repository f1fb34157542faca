package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
)

// inputLine is a line that is not blank. Its text is valid until the next is read.
type inputLine struct {
	number int
	text   []byte
}

// readLines yields the lines of a named input, each of up to longest bytes. An error names its place, and is the last.
func readLines(name string, r io.Reader, longest int) iter.Seq2[inputLine, error] {
	return func(yield func(inputLine, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 64<<10), longest)
		number := 1
		for ; lines.Scan() && lines.Err() == nil; number++ {
			text := lines.Bytes()
			if number == 1 {
				if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
					yield(inputLine{}, fail(exitInvalid, "%s is UTF-16; convert it to UTF-8", name))
					return
				}
				text = bytes.TrimPrefix(text, []byte(byteOrderMark))
			}
			if len(bytes.TrimSpace(text)) > 0 && !yield(inputLine{number, text}, nil) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(inputLine{}, atLine(name, number, fail(exitInvalid, "the line has more than %d MiB", longest>>20)))
		} else if err != nil {
			yield(inputLine{}, atLine(name, number, err))
		}
	}
}

func atLine(name string, number int, err error) error {
	return fmt.Errorf("%s, line %d: %w", name, number, err)
}
