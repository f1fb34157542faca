package remoting

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/rocketmq"
)

// readRequests goes on after a write has failed, since a client commits its offsets just before it hangs up.
func (c *conn) readRequests() error {
	defer c.account.Release()
	defer c.flush()
	in := bufio.NewReaderSize(c.socket, readAheadBytes)
	for heard := time.Now(); time.Since(heard) < silenceTime; { // a read from the buffer heeds no deadline
		if !holdsFrame(in) {
			c.flush()
			c.account.Release()
		}
		_ = c.socket.SetReadDeadline(heard.Add(silenceTime)) // if this fails, so does a read
		if _, err := in.Peek(1); err != nil {
			return err
		}
		cmd, denied, err := c.readFrame(&timedReader{from: in, socket: c.socket, left: frameTime})
		switch {
		case err != nil:
			return err
		case cmd.Flag&responseFlag != 0:
		case denied != nil:
			c.answer(cmd, command{}, denied)
		default:
			heard = time.Now()
			c.encoding.Store(uint32(cmd.encoding))
			c.handle(&request{command: cmd})
		}
	}
	return os.ErrDeadlineExceeded
}

// timedReader limits the time that reads from a socket take together. Waits for memory come between them.
type timedReader struct {
	from   *bufio.Reader
	socket net.Conn
	left   time.Duration
}

func (r *timedReader) Read(p []byte) (int, error) {
	if r.from.Buffered() > 0 {
		return r.from.Read(p)
	}
	deadline := time.Now().Add(r.left)
	_ = r.socket.SetReadDeadline(deadline) // if this fails, so does the read
	n, err := r.from.Read(p)
	r.left = time.Until(deadline)
	return n, err
}

// metered charges the connection for what is read. It waits for memory no longer than a send does for room in a topic.
func (c *conn) metered(r io.Reader) io.Reader {
	return c.account.Meter(c.life, r, rocketmq.BodyWeight, requestTime)
}

// readFrame skips a body that has no known signer, or has found no room. After a denial the connection can go on, and
// after an error it cannot.
func (c *conn) readFrame(in io.Reader) (cmd *command, denied, err error) {
	cmd, size, err := readHeader(c.metered(in))
	if err != nil {
		return nil, nil, err
	}
	body := &io.LimitedReader{R: in, N: size}
	denied = checkSigner(cmd, c.host.Credentials)
	if denied == nil {
		c.account.Expect(rocketmq.BodyWeight*size, rocketmq.BodyWeight*size)
		cmd.body, err = readGrowing(c.metered(body), size)
		if err == nil {
			return cmd, checkSignature(cmd, c.host.Credentials), nil
		} else if !errors.Is(err, quota.ErrBusy) {
			return nil, nil, err
		}
		cmd.body, denied = nil, err
		c.account.Release()
	}
	_, err = io.CopyN(io.Discard, in, body.N)
	return cmd, denied, err
}
