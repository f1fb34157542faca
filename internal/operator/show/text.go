// Package show writes for people and for scripts, such that a user's text cannot control a terminal. Every
// function that takes a writer escapes what it writes, so callers pass names, bodies and errors as they are.
package show

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// controls reports whether r can move the cursor, start an escape sequence or reorder a line.
func controls(r rune) bool {
	return unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Text returns s on one line, with control characters and invalid bytes spelled as in Go.
func Text(s string) string { return Escape(s, controls) }

// Escape spells the unwanted characters of s, and the bytes that are not UTF-8, as in Go.
func Escape(s string, unwanted func(rune) bool) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unwanted) {
		return s
	}
	var text strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if unwanted(r) || r == utf8.RuneError && size == 1 {
			text.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			text.WriteString(s[:size])
		}
		s = s[size:]
	}
	return text.String()
}

// Clip shortens s to about n bytes, and marks the cut.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return Head(s, n) + "…"
}

// Head returns at most n bytes, and does not split a character.
func Head[T string | []byte](s T, n int) T {
	if len(s) <= n {
		return s
	}
	for least := max(0, n-utf8.UTFMax+1); n > least && !utf8.RuneStart(s[n]); {
		n--
	}
	return s[:n]
}

// Line writes one line of text.
func Line(w io.Writer, format string, args ...any) error {
	_, err := io.WriteString(w, Text(fmt.Sprintf(format, args...))+"\n")
	return err
}

// JSON writes a value as one line, in one write. It also escapes the control characters that JSON allows.
func JSON(w io.Writer, value any) error {
	rest, err := marshal(value)
	if err != nil {
		return err
	}
	var safe []byte
	for i := bytes.IndexFunc(rest, controls); i >= 0; i = bytes.IndexFunc(rest, controls) {
		r, size := utf8.DecodeRune(rest[i:])
		safe = fmt.Appendf(append(safe, rest[:i]...), `\u%04x`, r)
		rest = rest[i+size:]
	}
	if safe != nil {
		rest = append(safe, rest...)
	}
	_, err = w.Write(append(rest, '\n'))
	return err
}

// marshal takes a value's own JSON as it is, since an encoder's check of it would slow an export by half.
func marshal(value any) ([]byte, error) {
	if own, ok := value.(json.Marshaler); ok {
		return own.MarshalJSON()
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(line.Bytes(), []byte("\n")), err
}

// Time formats t in the local zone, to the millisecond. The zero time is empty.
func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02T15:04:05.000Z07:00")
}

// Duration formats d without trailing zero units, as a flag takes it. A negative one is "none".
func Duration(d time.Duration) string {
	if d < 0 {
		return "none"
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Bytes formats a size.
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// Number formats a count.
func Number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Rate formats a limit of events in a second. It is empty for none.
func Rate(perSecond float64) string {
	if perSecond <= 0 {
		return ""
	}
	return significant(perSecond) + "/s"
}

// Share formats a share as a percentage. It is empty for none.
func Share(share float64) string {
	if share <= 0 {
		return ""
	}
	return significant(100*share) + "%"
}

// significant rounds to six digits, and has no exponent.
func significant(n float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'g', 6, 64), 64) // It is a number.
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Count formats a number of things, such as "1 topic" or "2 topics".
func Count[N int | int64](n N, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return Number(n) + " " + thing
}
