package record

import "github.com/pocketmq/mq/internal/format/codec"

// Client is what a RocketMQ client says about its message, beyond what ours have.
type Client struct {
	// ID is the client's own, or empty. A client that repeats a send uses it again.
	ID     string
	BornAt int64 // Unix milliseconds
	Host   string
	Flag   int32
	// DelayLevel and Half say how it was sent, which its consumers are told.
	DelayLevel int32
	Half       bool
}

// WithClient returns a copy of p that carries c.
func (p Payload) WithClient(c Client) Payload {
	w := codec.Writer(nil).Text(c.ID).Int(c.BornAt).Text(c.Host).Int(int64(c.Flag))
	if c.DelayLevel != 0 || c.Half {
		w = w.Int(int64(c.DelayLevel)).Bool(c.Half)
	}
	return p.With(FromRocketMQ, w)
}

// Client returns the FromRocketMQ field, which is zero if absent.
func (p Payload) Client() Client {
	r := codec.Read(p.Field(FromRocketMQ))
	return Client{r.Text(), r.Int(), r.Text(), int32(r.Int()), int32(r.Int()), r.Bool()} // What is left out reads as zero.
}

func validClient(value []byte) bool {
	r := codec.Read(value)
	_, _, _, _ = r.Bytes(), r.Int(), r.Bytes(), r.Int()
	if len(r.Rest()) > 0 {
		_, _ = r.Int(), r.Bool()
	}
	return r.OK() && len(r.Rest()) == 0
}

// ClientID returns the ID that the client's own stands for, if it has chosen one.
func (p Payload) ClientID() (id ID, ok bool) {
	if !p.Has(FromRocketMQ) {
		return id, false
	}
	text := p.Client().ID
	return IDFor(text), text != ""
}

// Name returns what users call the message that has this payload and ID. That is its client's ID, if ParseID can
// read that, as it can those of all official clients.
func (p Payload) Name(id ID) string {
	if p.Has(FromRocketMQ) {
		if text := p.Client().ID; isHexID(text) {
			return text
		}
	}
	return id.String()
}
