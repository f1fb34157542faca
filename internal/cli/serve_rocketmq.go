package cli

import (
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/internal/operator/input"
)

// rocketMQPorts are those of RocketMQ's name server and of its proxy.
var rocketMQPorts = []string{"9876", "8081"}

// gateways is what serve is asked to do for RocketMQ's clients.
type gateways struct {
	gateway.Options
	defaultPorts bool
	addrs        []string
	keysFile     string
}

func (g *gateways) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&g.defaultPorts, "rocketmq", false, "serve RocketMQ's clients on ports 9876 and 8081, at the host of --listen")
	flags.Var(listFlag(&g.addrs, eachOf(input.ListenAddress)), "rocketmq-listen", "serve them at this `address` instead; may be repeated")
	flags.StringVar(&g.keysFile, "rocketmq-keys", "", "a `file` with an access key and its secret on each line; needed off loopback, or with a token")
	flags.StringVar(&g.Advertise, "rocketmq-advertise", "", "the `host` or host:port that routes name, behind a proxy or NAT")
	flags.BoolVar(&g.RequireTLS, "rocketmq-require-tls", false, "drop RocketMQ clients that do not use TLS")
	flags.BoolVar(&g.Strict, "rocketmq-strict", false, "refuse what RocketMQ would, such as topics and groups that have not been created")
	cmd.MarkFlagsMutuallyExclusive("read-only", "rocketmq")
	cmd.MarkFlagsMutuallyExclusive("read-only", "rocketmq-listen")
}

// prepare checks all that it can before a broker is opened.
func (g *gateways) prepare(s *serveOptions) (err error) {
	if host, _, _ := net.SplitHostPort(s.listen); g.defaultPorts && len(g.addrs) == 0 {
		for _, port := range rocketMQPorts {
			g.addrs = append(g.addrs, net.JoinHostPort(host, port))
		}
	}
	if len(g.addrs) == 0 && (g.keysFile != "" || g.Advertise != "" || g.RequireTLS || g.Strict) {
		return fail(exitInvalid, "the other --rocketmq flags need --rocketmq or --rocketmq-listen")
	}
	g.TLS = s.TLS
	if g.keysFile != "" {
		g.Credentials, err = readKeys(g.keysFile)
		return err
	}
	for _, addr := range g.addrs {
		if local, err := net.ResolveTCPAddr("tcp", addr); err != nil {
			return fail(exitInvalid, "--rocketmq-listen needs HOST:PORT: %w", err)
		} else if !local.IP.IsLoopback() {
			return fail(exitInvalid, "%q is not a loopback address, so RocketMQ's clients need --rocketmq-keys", addr)
		}
	}
	if len(g.addrs) > 0 && s.Token != "" {
		return fail(exitInvalid, "RocketMQ's clients cannot send the token, so a server that has one needs --rocketmq-keys")
	}
	return nil
}

func readKeys(file string) (map[string]string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("--rocketmq-keys: %w", err)
	}
	secrets := map[string]string{}
	for i, line := range strings.Split(strings.TrimPrefix(string(content), byteOrderMark), "\n") {
		switch fields := strings.Fields(line); {
		case len(fields) == 0 || strings.HasPrefix(fields[0], "#"):
		case len(fields) != 2 || secrets[fields[0]] != "" || strings.ContainsRune(line, 0):
			return nil, fail(exitInvalid, "%s, line %d: expected a new access key, a space and its secret, in UTF-8", file, i+1)
		default:
			secrets[fields[0]] = fields[1]
		}
	}
	if len(secrets) == 0 {
		return nil, fail(exitInvalid, "%s holds no access key", file)
	}
	return secrets, nil
}

// listen returns the addresses that it has bound. Stop is never nil.
func (g *gateways) listen(b *mq.Broker) (bound []string, stop func() error, err error) {
	stop = func() error { return nil }
	if len(g.addrs) == 0 {
		return nil, stop, nil
	}
	g.AlsoListen = g.addrs[1:]
	s, err := gateway.Listen(b, g.addrs[0], &g.Options)
	if err != nil {
		return nil, stop, err
	}
	return s.Addrs(), s.Close, nil
}
