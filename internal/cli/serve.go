package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/cli/server"
	"github.com/pocketmq/mq/internal/operator/input"
	"github.com/pocketmq/mq/internal/operator/show"
	"github.com/pocketmq/mq/storage/memstore"
)

// serveOptions is what the serve command is asked to do.
type serveOptions struct {
	server.Config
	broker            mq.Options
	listen            string
	certFile, keyFile string
	gateways          gateways
	node              membership
}

func (a *app) serveCommand() *cobra.Command {
	s := serveOptions{listen: "127.0.0.1:" + defaultPort}
	cmd := leaf("serve", "Run a broker, with its API, dashboard, metrics and health check on one address", func(ctx context.Context, _ []string) error {
		return a.serve(ctx, &s)
	})
	cmd.Example = "  pocketmq serve --dir data\n  pocketmq serve --demo\n  pocketmq serve --dir data --listen :7460 --token-file token --tls-cert cert.pem --tls-key key.pem\n" +
		"  pocketmq serve --dir data --node a --peers a=mq-a:7470,b=mq-b:7470,c=mq-c:7470 --token-file token"
	flags, o := cmd.Flags(), &s.broker
	flags.Var(listenFlag(&s.listen), "listen", "the `address` to listen on; one that is not loopback needs a token")
	flags.StringVar(&s.certFile, "tls-cert", "", "serve TLS with the certificates in this PEM `file`")
	flags.StringVar(&s.keyFile, "tls-key", "", "the PEM `file` with the certificate's key")
	flags.Var(listFlag(&s.AllowedHosts, eachOf(input.HostName)), "allow-host", "a `name` that clients may use, beside localhost and IP addresses; may be repeated")
	flags.BoolVar(&s.DashboardWrites, "dashboard-writes", false, "let the dashboard redrive, reset, pause, resize and send")
	flags.BoolVar(&s.ReadOnly, "read-only", false, "refuse all API calls that change something, consuming too")
	flags.BoolVar(&s.Demo, "demo", false, "make up live traffic, in memory unless --dir is given, and allow dashboard writes")
	enumFlag(cmd, &o.Flush, mq.FlushSync, mq.FlushAsync, "flush", "whether a call waits for the disk")
	flags.Var(positive(durationFlag(&o.FlushInterval)), "flush-interval", "how often --flush async syncs (default 500ms)")
	flags.Var(positive(sizeFlag(&a.target.maxBody)), "max-body", "the limit on a message's body (default 4MiB)")
	flags.Var(positive(sizeFlag(&o.MemoryBytes)), "memory", "the budget for caches and write buffers (default 128MiB)")
	flags.Var(orNone(sizeFlag(&o.MinFreeDiskBytes)), "min-free-disk", "the free space at which sends stop, or none (default 128MiB)")
	flags.Var(thresholdFlag(&o.BacklogAlert), "backlog-alert", "the unfinished messages in a queue at which a warning is logged, or none (default 100,000)")
	flags.Var(durationFlag(&o.WaitForLock), "wait-for-lock", "how long to wait for another process to let go of --dir, as in a deploy")
	flags.BoolVar(&o.RequireTopics, "require-topics", false, "refuse topics that have not been created")
	s.gateways.addFlags(cmd)
	s.node.addServeFlags(cmd)
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsMutuallyExclusive("read-only", "dashboard-writes")
	return cmd
}

func (a *app) serve(ctx context.Context, s *serveOptions) (err error) {
	dir := a.target.dir
	if !s.Demo { // made-up traffic must not reach a directory that was not named for it
		dir = cmp.Or(dir, a.variable("POCKETMQ_DIR"))
	}
	switch {
	case a.target.addr != "" || a.target.stale:
		return fail(exitInvalid, "--addr and --stale are for clients; serve takes --listen")
	case dir == "" && !s.Demo:
		return fail(exitInvalid, "give --dir DIRECTORY for the broker's data, or --demo")
	}
	if err := checkNewDirectory(dir); err != nil {
		return err
	}
	if err := refuseShardedNode(dir); err != nil && dir != "" && s.node.ID == "" {
		return err
	}
	s.Token, err = a.token()
	if err != nil {
		return err
	}
	if s.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(s.certFile, s.keyFile)
		if err != nil {
			return fail(exitInvalid, "--tls-cert and --tls-key: %w", err)
		}
		s.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	s.Logger = a.logger(slog.LevelInfo)
	s.DashboardWrites = s.DashboardWrites || s.Demo && !s.ReadOnly

	if err := cmp.Or(s.node.prepare(s, a.target.caFile), s.gateways.prepare(s)); err != nil {
		return err
	}

	// The address comes first, so that a refused one leaves no directory behind.
	srv, err := server.Listen(s.listen, s.Config)
	if err != nil {
		return err
	}
	defer srv.Close()
	s.broker.Logger = s.Logger
	s.broker.MaxBodyBytes = int(a.target.maxBody)
	var b *mq.Broker
	switch {
	case dir == "":
		b, err = mq.OpenStore(memstore.New(), &s.broker)
	case s.node.ID != "":
		b, err = a.openNode(ctx, dir, s.node.Config)
	default:
		b, err = mq.Open(dir, &s.broker)
	}
	if errors.Is(err, mq.ErrLocked) {
		return fail(exitLocked, "%q is in use by a running broker; other commands reach that one with --addr", dir)
	} else if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, b.Close()) }()
	if s.Demo {
		if err := a.confirmDemo(ctx, b, dir); err != nil {
			return err
		}
	}
	gateways, stopGateways, err := s.gateways.listen(b)
	defer func() { err = cmp.Or(err, stopGateways()) }()
	if err != nil {
		return err
	}
	err = a.report(struct {
		URL      string   `json:"url"`
		RocketMQ []string `json:"rocketmq,omitempty"`
	}{srv.URL(), gateways}, "Listening on %s", srv.URL())
	if err == nil && len(gateways) > 0 && !a.json {
		err = show.Line(a.Stdout, "Serving RocketMQ's clients on %s", strings.Join(gateways, " and "))
	}
	if err != nil {
		return err
	}
	return srv.Serve(ctx, b)
}

// confirmDemo asks if the broker has topics, since the demo's have names that real ones are likely to have.
func (a *app) confirmDemo(ctx context.Context, b *mq.Broker, dir string) error {
	topics, err := b.Topics(ctx)
	if err != nil || len(topics) == 0 {
		return err
	}
	return a.confirm(ctx, "run the demo in %q, which has %s: it consumes and deletes the messages of any that is named like its own, such as orders",
		dir, show.Count(len(topics), "topic"))
}
