package rocketmq5_test

import (
	"crypto/tls"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	node "github.com/pocketmq/mq/e2e/internal/nodeclient"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/gateway/gatewaytest"
)

func TestSignedClientsWorkOverTLS(t *testing.T) {
	r := newRigWithoutGateway(t)
	r.cfg.Addr = gatewaytest.Start(t, r.Broker.Broker, &gateway.Options{RequireTLS: true, Credentials: map[string]string{"shop": "s3cret"}})
	r.cfg.TLS, r.cfg.AccessKey, r.cfg.Secret = true, "shop", "s3cret"

	// Node verifies, so it has to be given the gateway's self-signed certificate.
	conn, err := tls.Dial("tcp", r.cfg.Addr, &tls.Config{InsecureSkipVerify: true})
	require.NoError(t, err)
	roots := filepath.Join(t.TempDir(), "roots.pem")
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: conn.ConnectionState().PeerCertificates[0].Raw}
	require.NoError(t, os.WriteFile(roots, pem.EncodeToMemory(certificate), 0o600))
	require.NoError(t, conn.Close())
	r.node = node.Start(t, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH="+roots)

	p := r.node.Producer(t, r.cfg, func(node.Message) node.Verdict { return node.Commit })
	r.send(p, node.Message{Body: "normal"})
	r.send(p, node.Message{Body: "fifo", Group: "order-1"})
	r.send(p, node.Message{Body: "delay", Delay: time.Minute})
	r.prepare(p, "transaction")
	_, in := r.push(nil)
	r.Advance(time.Minute)
	r.eventually("four acks", func() bool { return r.stats().Acked == 4 })
	require.ElementsMatch(t, []string{"normal", "fifo", "delay", "transaction"}, in.bodies())
	r.cfg.Group = "simple"
	r.expect(r.simple(), in.bodies()...)
}

func TestClientWithoutTheSecretDoesNotStart(t *testing.T) {
	r := newRigWithoutGateway(t)
	r.cfg.Addr = gatewaytest.Start(t, r.Broker.Broker, &gateway.Options{Credentials: map[string]string{"shop": "s3cret"}})
	for name, key := range map[string]string{"unsigned": "", "wrong secret": "shop"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := r.cfg
			cfg.AccessKey, cfg.Secret = key, "guess"
			_, err := r.node.TryProducer(t, cfg, nil)
			require.ErrorContains(t, err, "40100")
		})
	}
}

func TestStrictGatewayRefusesWhatRocketMQWould(t *testing.T) {
	r := newRigWithoutGateway(t)
	r.cfg.Addr = gatewaytest.Start(t, r.Broker.Broker, &gateway.Options{Strict: true})
	_, err := r.DeclareTopic(t.Context(), topic, &mq.TopicConfig{Type: mq.Delay})
	require.NoError(t, err)
	p, c := r.producer(), r.simple()
	r.send(p, node.Message{Body: "a", Delay: time.Hour})
	for want, m := range map[string]node.Message{
		"40402":                  {Topic: "undeclared", Body: "a"},
		"40012":                  {Topic: topic, Body: "a", Delay: 25 * time.Hour},
		"message type not match": {Topic: topic, Body: "a"},
	} {
		_, err := p.Send(m)
		require.ErrorContains(t, err, want)
	}
	_, err = c.Receive(1, time.Minute)
	require.ErrorContains(t, err, "40403")
	r.declare(mq.ConsumerGroupConfig{})
	_, err = c.Receive(1, time.Second)
	require.ErrorContains(t, err, "40011")
}

func TestClientsOutlastARestartOfBrokerAndGateway(t *testing.T) {
	r := newRigWithoutGateway(t)
	server, err := gateway.Listen(r.Broker.Broker, "127.0.0.1:0", nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	r.cfg.Addr = server.Addr()

	p := r.node.Producer(t, r.cfg, func(node.Message) node.Verdict { return node.Commit })
	_, in := r.push(nil)
	r.cfg.Group = "simple"
	c := r.simple()
	r.send(p, node.Message{Body: "before"})
	r.send(p, node.Message{Body: "delayed", Delay: time.Hour})
	recalled := r.send(p, node.Message{Body: "recalled", Delay: time.Hour})
	r.prepare(p, "half")
	leased := r.expect(c, "before")[0]
	r.eventually("the first ack", func() bool { return r.stats().Acked == 1 })

	require.NoError(t, server.Close())
	r.Restart()
	again, err := gateway.Listen(r.Broker.Broker, r.cfg.Addr, nil)
	require.NoError(t, err)
	server = again

	r.eventually("the lease is still good", func() bool { return c.Ack(leased) == nil })
	r.eventually("the recall handle is still good", func() bool { _, err := p.Recall(topic, recalled); return err == nil })
	r.send(p, node.Message{Body: "after"})
	r.Advance(time.Hour)
	r.eventually("the rest, one after a check", func() bool { return len(in.all()) >= 4 })
	require.ElementsMatch(t, []string{"before", "after", "delayed", "half"}, in.bodies())
	r.expect(c, "after", "delayed", "half")
}
