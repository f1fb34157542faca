package remoting_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
	"github.com/pocketmq/mq/mqtest"
)

// These tests write their frames themselves. The e2e module has the real client.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var be = binary.BigEndian

type fields map[string]string

func (f fields) with(more fields) fields {
	f = maps.Clone(f)
	maps.Copy(f, more)
	return f
}

type frame struct {
	Code   int    `json:"code"`
	Opaque int    `json:"opaque"`
	Flag   int    `json:"flag"`
	Remark string `json:"remark"`
	Fields fields `json:"extFields"`
	body   string

	Language string `json:"language,omitempty"`
	Version  int    `json:"version,omitempty"`
}

func framed(encoding byte, header, body string) []byte {
	b := be.AppendUint32(nil, uint32(4+len(header)+len(body)))
	return append(be.AppendUint32(b, uint32(encoding)<<24|uint32(len(header))), header+body...)
}

// peer is a client's end of a connection.
type peer struct {
	net.Conn
	t    *testing.T
	last int
	// These say which client it plays, if any.
	language string
	version  int
}

func start(t *testing.T, opts *gateway.Options) (*mqtest.Broker, func() *peer) {
	b := mqtest.New(t, nil)
	addr := gatewaytest.Start(t, b.Broker, opts)
	return b, func() *peer {
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(20*time.Second))) // less than the server gives a frame
		t.Cleanup(func() { _ = conn.Close() })
		return &peer{Conn: conn, t: t}
	}
}

func (p *peer) post(f frame) {
	p.t.Helper()
	p.last++
	f.Opaque, f.Language, f.Version = p.last, p.language, p.version
	header, err := json.Marshal(f)
	require.NoError(p.t, err)
	_, err = p.Write(framed(0, string(header), f.body))
	require.NoError(p.t, err)
}

func (p *peer) readRaw() (encoding byte, header, body []byte) {
	p.t.Helper()
	var size uint32
	require.NoError(p.t, binary.Read(p, be, &size))
	b := make([]byte, size)
	_, err := io.ReadFull(p, b)
	require.NoError(p.t, err)
	end := 4 + be.Uint32(b)&0xFFFFFF
	return b[0], b[4:end], b[end:]
}

func (p *peer) read() (f frame) {
	p.t.Helper()
	_, header, body := p.readRaw()
	require.NoError(p.t, json.Unmarshal(header, &f))
	f.body = string(body)
	return f
}

// response passes over the server's own requests.
func (p *peer) response() frame {
	p.t.Helper()
	for {
		if f := p.read(); f.Flag&1 != 0 {
			return f
		}
	}
}

// expect makes a call, and checks the code of its response.
func (p *peer) expect(want, code int, f fields, body string) frame {
	p.t.Helper()
	p.post(frame{Code: code, Fields: f, body: body})
	response := p.response()
	require.Equal(p.t, p.last, response.Opaque)
	require.Equal(p.t, want, response.Code, response.Remark)
	return response
}

func (p *peer) requireDropped() {
	p.t.Helper()
	_, err := io.Copy(io.Discard, p)
	if timeout, ok := err.(net.Error); ok { //nolint:errorlint // a connection's errors are not wrapped
		require.False(p.t, timeout.Timeout())
	}
}

var (
	toOrders = fields{"producerGroup": "shop", "topic": "orders", "queueId": "0"}
	ofOrders = fields{"consumerGroup": "billing", "topic": "orders", "queueId": "0"}
)

func pullFrom(offset int) fields {
	return ofOrders.with(fields{"queueOffset": strconv.Itoa(offset), "maxMsgNums": "32"})
}

func waitingPull(offset, commit int) fields {
	return pullFrom(offset).with(fields{"sysFlag": "3", "commitOffset": strconv.Itoa(commit), "suspendTimeoutMillis": "20000"})
}

func heartbeat(client, kind, expression string) string {
	return fmt.Sprintf(`{"clientID":%q,"consumerDataSet":[{"groupName":"billing","consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",
		"subscriptionDataSet":[{"topic":"orders","expressionType":%q,"subString":%q,"subVersion":1798282635000000000}]}]}`, client, kind, expression)
}

func (p *peer) join(client string) *peer {
	p.t.Helper()
	p.expect(0, 34, nil, heartbeat(client, "TAG", "*"))
	return p
}

func batchEntry(body, properties string) string {
	b := append(be.AppendUint32(make([]byte, 16), uint32(len(body))), body...)
	return string(be.AppendUint16(b, uint16(len(properties)))) + properties
}

// stored is what tests need of a message as a client gets it.
type stored struct {
	topic, body string
	position    int64
	properties  map[string]string
}

// messagesIn reads lengths as signed numbers, as Java's client does.
func messagesIn(body string) (messages []stored) {
	for b := []byte(body); len(b) > 0; b = b[be.Uint32(b):] {
		m := stored{position: int64(be.Uint64(b[28:])), properties: map[string]string{}}
		rest := b[88:]
		m.body, rest = string(rest[:be.Uint32(b[84:])]), rest[be.Uint32(b[84:]):]
		m.topic, rest = string(rest[1:][:int8(rest[0])]), rest[1+int(rest[0]):]
		for pair := range strings.SplitSeq(string(rest[2:][:int16(be.Uint16(rest))]), "\x02") {
			if name, value, ok := strings.Cut(pair, "\x01"); ok {
				m.properties[name] = value
			}
		}
		messages = append(messages, m)
	}
	return messages
}

func bodiesIn(body string) (bodies []string) {
	for _, m := range messagesIn(body) {
		bodies = append(bodies, m.body)
	}
	return bodies
}

// with returns the fields of a send whose message has the given names and values as properties.
func with(pairs ...string) fields {
	var text strings.Builder
	for pair := range slices.Chunk(pairs, 2) {
		text.WriteString(pair[0] + "\x01" + pair[1] + "\x02")
	}
	return toOrders.with(fields{"properties": text.String()})
}

// edited returns a heartbeat for all of orders, with texts replaced.
func edited(client string, oldAndNew ...string) string {
	return strings.NewReplacer(oldAndNew...).Replace(heartbeat(client, "TAG", "*"))
}

func (p *peer) offset(code int, f fields) string {
	p.t.Helper()
	return p.expect(0, code, f, "").Fields["offset"]
}

func millis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }
