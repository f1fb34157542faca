package gateway

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"
	"time"
)

// tlsConfig returns the configuration for connections, which it makes when the first needs it.
func tlsConfig(given *tls.Config) func() (*tls.Config, error) {
	config := given.Clone()
	return sync.OnceValues(func() (*tls.Config, error) {
		if config == nil {
			certificate, err := selfSigned()
			if err != nil {
				return nil, err
			}
			config = &tls.Config{Certificates: []tls.Certificate{certificate}}
		}
		config.NextProtos = []string{"h2"}
		return config, nil
	})
}

func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(10, 0, 0),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	template.Subject.CommonName = "PocketMQ"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
