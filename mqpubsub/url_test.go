package mqpubsub_test

import (
	"bytes"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/pubsub"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/mqpubsub"
	"github.com/pocketmq/mq/remote"
)

func setEnvironment(t *testing.T, dir, addr, token string) {
	t.Setenv("POCKETMQ_DIR", dir)
	t.Setenv("POCKETMQ_ADDR", addr)
	t.Setenv("POCKETMQ_TOKEN", token)
}

func muxOf(o *mqpubsub.URLOpener) *pubsub.URLMux {
	mux := &pubsub.URLMux{}
	mux.RegisterTopic(mqpubsub.Scheme, o)
	mux.RegisterSubscription(mqpubsub.Scheme, o)
	return mux
}

func TestURLsOfOneDirectoryShareABroker(t *testing.T) {
	ctx, parent := t.Context(), t.TempDir()
	t.Chdir(parent)
	setEnvironment(t, filepath.Join(parent, "link"), "", "")
	topic, err := pubsub.OpenTopic(ctx, "pocketmq:///eu:orders?dir=data")
	require.NoError(t, err)
	require.NoError(t, os.Symlink("data", "link"))
	s, err := pubsub.OpenSubscription(ctx, "pocketmq://billing?topic=eu:orders")
	require.NoError(t, err)
	_, err = pubsub.OpenSubscription(ctx, "pocketmq://billing?topic=orders&sql=a>&dir=./data/")
	require.ErrorIs(t, err, mq.ErrInvalid)

	require.NoError(t, topic.Send(ctx, &pubsub.Message{Body: []byte("paid")}))
	require.NoError(t, topic.Shutdown(ctx))
	receive(t, s).Ack()
	_, err = mq.Open("data", nil)
	require.ErrorIs(t, err, mq.ErrLocked)
	require.NoError(t, s.Shutdown(ctx))

	b, err := mq.Open("data", nil)
	require.NoError(t, err, "the last one has closed it")
	defer b.Close()
	backlog, err := b.Backlog(ctx, "billing", "eu:orders")
	require.NoError(t, err)
	require.Zero(t, backlog.Ready+backlog.InFlight)
}

func TestURLReachesAServerAndShowsNoToken(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	addr := r.serve("s3cret")
	var log bytes.Buffer
	mux := muxOf(&mqpubsub.URLOpener{Remote: remote.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}})

	setEnvironment(t, "", "", "wrong-s3cret")
	_, err := mux.OpenTopic(ctx, "pocketmq://orders?addr="+addr)
	require.ErrorIs(t, err, mq.ErrDenied)
	require.NotContains(t, err.Error(), "s3cret")

	setEnvironment(t, "", addr, "s3cret\n")
	s, err := mux.OpenSubscription(ctx, "pocketmq://billing?topic=orders")
	require.NoError(t, err)
	r.fill(300)
	for range 200 {
		receive(t, s).Ack()
	}
	require.NoError(t, s.Shutdown(ctx))
	require.EqualValues(t, 100, r.backlog().Ready)
	require.NotContains(t, log.String(), "s3cret")
}

func TestURLSetsTheSubscription(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		mux := muxOf(&mqpubsub.URLOpener{Broker: r.Broker})
		for group, c := range map[string]struct {
			query string
			want  mq.Subscription
		}{
			"tags": {"tags=paid,refunded&Start=+Latest", mq.Subscription{Topic: "orders", Filter: mq.Tags("paid,refunded"), Start: mq.Latest()}},
			"sql":  {"sql=" + url.QueryEscape("region = 'eu'"), mq.Subscription{Topic: "orders", Filter: mq.SQL("region = 'eu'"), Start: mq.Earliest()}},
		} {
			s, err := mux.OpenSubscription(t.Context(), "pocketmq://"+group+"?topic=orders&"+c.query)
			require.NoError(t, err)
			shutDownAtEnd(t, s)
			g, err := r.ConsumerGroup(t.Context(), group)
			require.NoError(t, err)
			require.Equal(t, []mq.Subscription{c.want}, g.Subscriptions)
		}

		s, err := mux.OpenSubscription(t.Context(), "pocketmq://billing?topic=orders&ack_timeout=30s")
		require.NoError(t, err)
		shutDownAtEnd(t, s)
		r.fill(1)
		began, first := time.Now(), receive(t, s)
		receive(t, s).Ack()
		first.Ack()
		require.Equal(t, 40*time.Second, time.Since(began), "the timeout and the first backoff")
	})
}

func TestBadURLsAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	setEnvironment(t, "", "", "")
	for text, want := range map[string]string{
		"billing?dir=d&topic=t&topics=s3cret":   `"topics" is unknown; there are dir, addr, topic`,
		"billing?dir=d&topic=t&token=s3cret":    "$POCKETMQ_TOKEN",
		"me:s3cret@billing?dir=d&topic=t":       "$POCKETMQ_TOKEN",
		"billing?topic=t&addr=s3cret@127.0.0.1": "has a user",
		"billing?dir=d&topic=t&sql=a;s3cret":    "malformed",
		"billing?dir=d&topic=t#s3cret":          "malformed",
		"?dir=d&topic=t":                        "names no consumer group",
		"localhost:7460/billing?dir=d&topic=t":  "addr=HOST:PORT",
		"localhost/billing?dir=d&topic=t":       "pocketmq:///a/b",
		"billing?dir=~/x&topic=t":               "only a shell expands",
		"billing?dir=d":                         "topic is missing",
		"billing?dir=&topic=t":                  "dir is empty",
		"billing?dir=d&topic=t&topic=u":         "given twice",
		"billing?topic=t":                       "exactly one",
		"billing?topic=t&dir=d&addr=s3cret@x":   "exactly one",
		"billing?dir=d&topic=t&tags=a&sql=b":    "use one",
		"billing?dir=d&topic=t&start=now":       "earliest or latest",
		"billing?dir=d&topic=t&ack_timeout=30":  "with its unit",
	} {
		_, err := pubsub.OpenSubscription(t.Context(), "pocketmq://"+text)
		require.ErrorIs(t, err, mq.ErrInvalid, text)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "s3cret")
	}
	_, err := pubsub.OpenTopic(t.Context(), "pocketmq://orders?dir=d&start=latest")
	require.ErrorContains(t, err, `"start" is unknown`)
	require.NoDirExists(t, "d")
	require.NoDirExists(t, "~")
}
