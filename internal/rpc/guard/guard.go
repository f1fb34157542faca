// Package guard decides which requests may reach a broker, and how much time their senders may take.
package guard

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/errs"
)

// Policy says who is let in.
type Policy struct {
	// Token, if set, has to come as a bearer token or as the password of basic authentication.
	Token string
	// Hosts lists the names that a Host header may have beside localhost and IP addresses; "*" is any. The
	// check stops a web page that points its own name at the server. A token does that too, so with a token
	// and no list, any name passes.
	Hosts []string
	// MaxBodyBytes is the size limit of a request's body.
	MaxBodyBytes int64
}

// CheckToken refuses a token that an HTTP header cannot carry unchanged.
func CheckToken(token string) error {
	if i := strings.IndexFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }); i >= 0 {
		return errs.Invalid("byte %d of the token is a space, a line break or not ASCII", i+1)
	}
	return nil
}

// Wrap returns a handler that passes to next what the policy allows. It also refuses a browser's
// cross-origin requests, unless they only read, and drops clients that are too slow.
func (p Policy) Wrap(next http.Handler) (http.Handler, error) {
	if err := CheckToken(p.Token); err != nil {
		return nil, err
	}
	p.Hosts = slices.Clone(p.Hosts)
	want, origins := sha256.Sum256([]byte(p.Token)), http.NewCrossOriginProtection()
	return http.HandlerFunc(func(unpaced http.ResponseWriter, r *http.Request) {
		w, r := paced(unpaced, r, p.MaxBodyBytes)
		defer w.armForFlush() // the server's own, once the handler has returned
		switch {
		case !p.serves(r.Host):
			http.Error(w, "the Host header names a foreign host; add it to the allowed hosts", http.StatusForbidden)
		case origins.Check(r) != nil:
			http.Error(w, "cross-origin requests are refused", http.StatusForbidden)
		case p.Token != "" && !carries(r, want):
			w.Header().Set("WWW-Authenticate", `Basic realm="PocketMQ", charset="UTF-8"`)
			http.Error(w, "the token is missing or wrong; in a browser, enter it as the password", http.StatusUnauthorized)
		case r.ContentLength > p.MaxBodyBytes:
			http.Error(w, fmt.Sprintf("the request has %d bytes, and the limit is %d", r.ContentLength, p.MaxBodyBytes), http.StatusRequestEntityTooLarge)
		default:
			next.ServeHTTP(w, r)
		}
	}), nil
}

func (p Policy) serves(host string) bool {
	if p.Token != "" && len(p.Hosts) == 0 {
		return true
	}
	name := nameOf(host)
	if _, err := netip.ParseAddr(name); err == nil || name == "localhost" {
		return true
	}
	return slices.ContainsFunc(p.Hosts, func(allowed string) bool { return allowed == "*" || nameOf(allowed) == name })
}

func nameOf(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

// carries compares digests, so that the time it takes shows neither the token nor its length.
func carries(r *http.Request, want [sha256.Size]byte) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimLeft(token, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, token, _ = r.BasicAuth()
	}
	got := sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
