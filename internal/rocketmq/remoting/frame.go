package remoting

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	// maxFrame is RocketMQ's own limit. It also bounds a body once that is inflated.
	maxFrame = 16 << 20
	// maxHeader has room for the longest properties, escaped as JSON.
	maxHeader = 256 << 10

	jsonHeader, binaryHeader = 0, 1
	responseFlag, oneWayFlag = 1, 2

	// version is that of RocketMQ 4.9.4. Java's client sends SQL filters only to a broker of 4.1 or later.
	version = 401
	// goLanguage is "GO" in a binary header.
	goLanguage = 9
)

var (
	be           = binary.BigEndian
	errMalformed = errors.New("malformed frame")
)

// fields are a command's named arguments or results.
type fields map[string]string

// command is a request or a response.
type command struct {
	Code   int    `json:"code"`
	Opaque int32  `json:"opaque"`
	Flag   int32  `json:"flag"`
	Remark string `json:"remark,omitempty"`
	Fields fields `json:"extFields,omitempty"`
	// These are the sender's, and are only read.
	Language json.RawMessage `json:"language"`
	Version  int             `json:"version"`

	body     []byte
	encoding byte
}

// readHeader reads a frame up to its body. It refuses a bad length before it waits for what follows.
func readHeader(r io.Reader) (_ *command, bodySize int64, _ error) {
	var word [4]byte
	if _, err := io.ReadFull(r, word[:]); err != nil {
		return nil, 0, err
	}
	size := be.Uint32(word[:])
	if size < 4 || size >= maxFrame {
		return nil, 0, fmt.Errorf("%w: it has %d bytes, and needs 4 to %d", errMalformed, size, maxFrame-1)
	}
	if _, err := io.ReadFull(r, word[:]); err != nil {
		return nil, 0, err
	}
	c, headerSize := &command{encoding: word[0]}, be.Uint32(word[:])&0xFFFFFF
	if limit := min(size-4, maxHeader); headerSize > limit {
		return nil, 0, fmt.Errorf("%w: its header has %d bytes, and the limit is %d", errMalformed, headerSize, limit)
	} else if c.encoding > binaryHeader {
		return nil, 0, fmt.Errorf("%w: header encoding %d is unknown", errMalformed, c.encoding)
	}
	header, err := readGrowing(r, int64(headerSize))
	if err != nil {
		return nil, 0, err
	}
	if !c.decodeHeader(header) {
		return nil, 0, fmt.Errorf("%w: its header cannot be decoded", errMalformed)
	}
	return c, int64(size - 4 - headerSize), nil
}

// readGrowing reads n bytes, and allocates only as they arrive.
func readGrowing(r io.Reader, n int64) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, min(n, 16<<10)+bytes.MinRead))
	_, err := io.CopyN(buf, r, n)
	return buf.Bytes(), err
}

func (c *command) decodeHeader(header []byte) (ok bool) {
	if c.encoding == jsonHeader {
		return json.Unmarshal(header, c) == nil
	}
	s := scanner{rest: header}
	c.Code = int(s.uint16())
	if code := int(s.number(1)); code < len(languages) {
		c.Language = json.RawMessage(languages[code])
	}
	c.Version = int(s.uint16())
	c.Opaque = int32(s.uint32())
	c.Flag = int32(s.uint32())
	c.Remark = string(s.long())
	c.Fields = fields{}
	pairs := scanner{rest: s.long()}
	for len(pairs.rest) > 0 {
		name := string(pairs.short())
		c.Fields[name] = string(pairs.long())
	}
	return !s.failed && !pairs.failed
}

// frame returns the command as it is sent.
func (c *command) frame() []byte {
	var header []byte
	if c.encoding == jsonHeader {
		header = toJSON(struct {
			*command
			Language string `json:"language"`
			Version  int    `json:"version"`
		}{c, "GO", version})
	} else {
		header = be.AppendUint16(append(be.AppendUint16(nil, uint16(c.Code)), goLanguage), version)
		header = be.AppendUint32(be.AppendUint32(header, uint32(c.Opaque)), uint32(c.Flag))
		var pairs []byte
		for name, value := range c.Fields {
			pairs = appendLong(appendShort(pairs, name), value)
		}
		header = appendLong(appendLong(header, c.Remark), pairs)
	}
	size := 4 + len(header) + len(c.body)
	b := be.AppendUint32(make([]byte, 0, 4+size), uint32(size))
	b = be.AppendUint32(b, uint32(c.encoding)<<24|uint32(len(header)))
	return append(append(b, header...), c.body...)
}

// toJSON encodes plain data, which cannot fail. The Go client needs it compact.
func toJSON[T any](v T) []byte {
	b, _ := json.Marshal(v)
	return b
}

func appendShort[T string | []byte](b []byte, v T) []byte {
	return append(be.AppendUint16(b, uint16(len(v))), v...)
}

func appendLong[T string | []byte](b []byte, v T) []byte {
	return append(be.AppendUint32(b, uint32(len(v))), v...)
}

// scanner reads big-endian fields. Once one is cut short, it has failed and yields zeros.
type scanner struct {
	rest   []byte
	failed bool
}

func (s *scanner) take(n uint32) (b []byte) {
	if uint64(n) > uint64(len(s.rest)) {
		s.rest, s.failed = nil, true
		return nil
	}
	b, s.rest = s.rest[:n], s.rest[n:]
	return b
}

func (s *scanner) number(size uint32) (n uint32) {
	for _, b := range s.take(size) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (s *scanner) uint16() uint32 { return s.number(2) }
func (s *scanner) uint32() uint32 { return s.number(4) }
func (s *scanner) short() []byte  { return s.take(s.uint16()) }
func (s *scanner) long() []byte   { return s.take(s.uint32()) }
