package remoting

import (
	"bufio"
	"errors"
	"io"
	"os"
	"time"

	"github.com/pocketmq/mq/internal/rocketmq"
)

// readRequests goes on after a write has failed, since a client commits its offsets just before it hangs up.
func (c *conn) readRequests() error {
	share := c.host.Budget.Share()
	defer share.Close()
	defer c.flush()
	in := bufio.NewReaderSize(c.socket, gatherBytes)
	for heard := time.Now(); time.Since(heard) < silenceTime; { // a read from the buffer heeds no deadline
		count := func(r io.Reader) io.Reader { return r }
		if !holdsFrame(in) {
			c.flush()
			share.Release()
			count = share.Count
		}
		_ = c.socket.SetReadDeadline(heard.Add(silenceTime)) // if this fails, so does a read
		if _, err := in.Peek(1); err != nil {
			return err
		}
		_ = c.socket.SetReadDeadline(time.Now().Add(frameTime))
		switch cmd, refusal, err := c.readFrame(in, count); {
		case err != nil:
			return err
		case cmd.Flag&responseFlag != 0:
		case refusal != nil:
			c.answer(cmd, command{}, refusal)
		default:
			heard = time.Now()
			c.encoding.Store(uint32(cmd.encoding))
			c.handle(&request{command: cmd})
		}
	}
	return os.ErrDeadlineExceeded
}

// readFrame reads through count what it keeps. It skips a body that has no known signer, or no room. After a refusal
// the connection can go on, and after an error it cannot.
func (c *conn) readFrame(in io.Reader, count func(io.Reader) io.Reader) (cmd *command, refusal, err error) {
	cmd, size, err := readHeader(count(in))
	if err != nil {
		return nil, nil, err
	}
	body := &io.LimitedReader{R: in, N: size}
	if refusal = checkSigner(cmd, c.host.Credentials); refusal == nil {
		if cmd.body, err = readGrowing(count(body), size); err == nil {
			return cmd, checkSignature(cmd, c.host.Credentials), nil
		} else if !errors.Is(err, rocketmq.ErrBusy) {
			return nil, nil, err
		}
		cmd.body, refusal = nil, err
	}
	_, err = io.CopyN(io.Discard, in, body.N)
	return cmd, refusal, err
}
