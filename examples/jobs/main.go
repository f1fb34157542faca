// Jobs is a service that sends the mail of many tenants in the background:
//
//   - Mail is a typed job, with retries. A password reset is unique, and goes ahead of the newsletters.
//   - A tenant with a large newsletter has a rate limit, and holds up no other.
//   - A schedule sends a report each night.
//   - A sink writes a row for each mail to a database, in batches.
//
// The program shows a second of this; the tests do so over days, on a virtual clock.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/pocketmq/mq"
)

func main() {
	if err := demonstrate(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func demonstrate(out io.Writer) error {
	ctx, stop := context.WithTimeout(context.Background(), 30*time.Second)
	defer stop()
	dir, err := os.MkdirTemp("", "jobs")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b, err := mq.Open(dir, nil)
	if err != nil {
		return err
	}
	defer b.Close()

	s, err := NewService(ctx, b, &console{out: out, inserted: stop}, slog.Default())
	if err != nil {
		return err
	}
	_, errReset := s.ResetPassword(ctx, "noisy", "ann@example.com")
	_, errReport := b.RunSchedule(ctx, "nightly-report")
	err = errors.Join(errReset, errReport, s.Newsletter(ctx, "noisy", readers("noisy", 10_000)), s.Newsletter(ctx, "quiet", readers("quiet", 2)))
	if err != nil {
		return err
	}
	wait, err := s.Start(ctx)
	if err != nil {
		return err
	}
	return wait()
}

func readers(tenant string, n int) (addresses []string) {
	for i := range n {
		addresses = append(addresses, fmt.Sprintf("reader-%d@%s.example", i+1, tenant))
	}
	return addresses
}

// console prints what a mail server and a database would do.
type console struct {
	mu       sync.Mutex
	out      io.Writer
	inserted func()
}

func (c *console) SendMail(_ context.Context, m Mail) error {
	return c.print("mail to %s: %s\n", m.To, m.Subject)
}

func (c *console) InsertRows(_ context.Context, rows []Row) error {
	defer c.inserted()
	return c.print("one INSERT of %d rows\n", len(rows))
}

func (c *console) print(format string, args ...any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := fmt.Fprintf(c.out, format, args...)
	return err
}
