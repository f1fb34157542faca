// Package rocketmq is what RocketMQ's two wire protocols share. Its subpackages speak them.
//
// The gateway stores nothing itself. It turns each request into calls of the backend, whose rules alone decide.
package rocketmq

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/backend/quota"
	"github.com/pocketmq/mq/internal/bridge"
	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/rocketmq/strict"
)

// The names under which the gateway appears in routes.
const (
	ClusterName = "DefaultCluster"
	BrokerName  = "pocketmq"
)

// BodyWeight is how many copies of a body that is read or inflated there are at once, until it is stored.
const BodyWeight = 3

// Host is the broker as a protocol sees it.
type Host struct {
	backend.Backend
	Clock  clock.Clock
	Logger *slog.Logger
	// Virtual is set if the clock is a test's, so that no client should wait out a backoff in real time.
	Virtual bool
	// Credentials has the secret of each access key. If it is empty, signatures are ignored.
	Credentials map[string]string
	// Advertise is the host, or host and port, for routes. If it is empty, that is the one which the client has used.
	Advertise string
	Checks    *Checks
	// Budget is the memory for requests and answers, which the broker's other servers share.
	Budget *quota.Budget

	router Router // or nil
}

// NewHost returns a host without credentials. Its checks end with life.
func NewHost(life context.Context, p bridge.Parts) *Host {
	router, _ := strict.Unwrap(p.Backend).(Router)
	return &Host{
		Backend: quota.Wrap(p.Backend), Clock: p.Clock, Logger: p.Logger, Virtual: p.OnChecker != nil, Checks: newChecks(life, p),
		Budget: p.Budget, router: router,
	}
}

// Advertised returns the address for the routes of a client that has reached local, or "" if none is advertised.
func (h *Host) Advertised(local net.Addr) string {
	if _, _, err := net.SplitHostPort(h.Advertise); h.Advertise == "" || err == nil {
		return h.Advertise
	}
	_, port, _ := net.SplitHostPort(local.String())
	return net.JoinHostPort(h.Advertise, port)
}

// DeliveryTime returns a client's delivery time in Unix nanoseconds on the broker's clock. Born is when the client
// made the message. It knows nothing of a test's clock, so there its delay is what counts.
func (h *Host) DeliveryTime(at, born time.Time) (int64, error) {
	wall, _ := h.Clock.Read()
	now := time.Unix(0, wall)
	if h.Virtual {
		at = now.Add(at.Sub(born))
	}
	switch {
	case at.Sub(now) > backend.MaxDuration:
		return 0, errs.Invalid("the delivery time is more than 100 years away")
	case at.Unix() <= 0:
		return 1, nil // zero would be no time at all
	}
	return at.UnixNano(), nil
}

// MessageID returns the ID that clients see.
func MessageID(m *backend.Record) string {
	if id := m.Payload.Client().ID; id != "" {
		return id
	}
	return m.ID.String()
}
