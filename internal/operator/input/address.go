package input

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

var errPort = errors.New("it needs HOST:PORT, such as 127.0.0.1:7460")

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// ListenAddress reads HOST:PORT. An empty port is refused, since it would be any.
func ListenAddress(text string) (string, error) {
	text = strings.TrimSpace(text)
	if _, port, err := net.SplitHostPort(text); err != nil || !isPort(port) {
		return "", errPort
	}
	return text, nil
}

// HostName reads a host's name, which may come within a URL.
func HostName(text string) (string, error) {
	text = strings.TrimSpace(text)
	if _, rest, ok := strings.Cut(text, "://"); ok {
		text = rest
	}
	host, _, _ := strings.Cut(text, "/")
	if host == "" || host != "*" && strings.Contains(host, "*") {
		return "", errors.New("it needs a host's whole name, or * for any")
	}
	return host, nil
}

// ServerAddresses reads a list of URLs or of HOST:PORT, and returns it with commas. A missing host is localhost. Where
// there is no scheme or path either, a missing port is defaultPort.
func ServerAddresses(text, defaultPort string) (string, error) {
	addresses := List(text)
	if len(addresses) == 0 {
		return "", errPort
	}
	for i, address := range addresses {
		scheme, rest, hasScheme := strings.Cut(address, "://")
		if !hasScheme {
			rest = address
		}
		authority, _, hasPath := strings.Cut(rest, "/")
		if strings.Contains(authority, "@") {
			continue // dialling refuses it without showing the password
		}
		path := rest[len(authority):]
		if strings.Trim(authority, "0123456789") == "" {
			authority = ":" + authority
		}
		u := url.URL{Host: authority}
		host, port := cmp.Or(u.Hostname(), "localhost"), u.Port()
		if port == "" && (hasScheme || hasPath) && !strings.HasSuffix(authority, ":") {
			continue
		}
		if port == "" && !strings.Contains(strings.TrimPrefix(authority, "["+host+"]"), ":") {
			port = defaultPort
		}
		if !isPort(port) || strings.Contains(host, ":") && !strings.HasPrefix(authority, "[") {
			return "", errPort
		}
		addresses[i] = net.JoinHostPort(host, port) + path
		if hasScheme {
			addresses[i] = scheme + "://" + addresses[i]
		}
	}
	return strings.Join(addresses, ","), nil
}
