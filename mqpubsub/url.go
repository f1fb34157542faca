package mqpubsub

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"gocloud.dev/pubsub"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

// Scheme is the one under which a zero [URLOpener] is registered with [pubsub.DefaultURLMux].
const Scheme = "pocketmq"

func init() {
	pubsub.DefaultURLMux().RegisterTopic(Scheme, &URLOpener{})
	pubsub.DefaultURLMux().RegisterSubscription(Scheme, &URLOpener{})
}

// URLOpener opens topics such as "pocketmq://orders?dir=data", and subscriptions such as
// "pocketmq://billing?topic=orders&addr=localhost:7460". The host names the topic or the consumer group. A name
// with '/', ':', '%' or '|' goes wholly in the path instead, percent-encoded, as in "pocketmq:///eu/orders".
//
// One of two parameters says where the broker is. Without either, $POCKETMQ_DIR or $POCKETMQ_ADDR does.
//
//   - dir: the directory of an embedded broker. All URLs of one directory share a broker, which closes with the last.
//     It cannot start with "~".
//   - addr: a server, as [remote.Dial] takes it. Its token is never part of a URL.
//
// A subscription has these too:
//
//   - topic: the topic, which is required.
//   - tags or sql: a filter; see [mq.Tags] and [mq.SQL].
//   - start: "earliest", which is the default, or "latest".
//   - ack_timeout: [SubscriptionOptions.AckTimeout], such as "1h".
type URLOpener struct {
	// Broker, if set, serves all URLs, whatever their dir or addr, and is left open.
	Broker *mq.Broker
	// Options configures the broker of a directory that is not open yet.
	Options mq.Options
	// Remote configures the client of a server. Its Token defaults to $POCKETMQ_TOKEN.
	Remote remote.Options
	// Subscription has the settings that a URL leaves out.
	Subscription SubscriptionOptions
}

// OpenTopicURL opens a topic, as [OpenTopic] does.
func (o *URLOpener) OpenTopicURL(ctx context.Context, u *url.URL) (*pubsub.Topic, error) {
	name, params, err := parseURL(u, "topic", "dir", "addr")
	if err != nil {
		return nil, during("open topic", err)
	}
	h, err := o.connect(ctx, params)
	if err != nil {
		return nil, during("open topic", err)
	}
	return newTopic(h, name).portable(), nil
}

// OpenSubscriptionURL opens a subscription, as [OpenSubscription] does.
func (o *URLOpener) OpenSubscriptionURL(ctx context.Context, u *url.URL) (*pubsub.Subscription, error) {
	s, err := o.openSubscription(ctx, u)
	if err != nil {
		return nil, during("open subscription", err)
	}
	return s.portable(), nil
}

func (o *URLOpener) openSubscription(ctx context.Context, u *url.URL) (*subscription, error) {
	group, params, err := parseURL(u, "consumer group", "dir", "addr", "topic", "tags", "sql", "start", "ack_timeout")
	if err != nil {
		return nil, err
	}
	sub, err := parseSubscription(params)
	if err != nil {
		return nil, err
	}
	opts := o.Subscription
	if text := params["ack_timeout"]; text != "" {
		opts.AckTimeout, err = time.ParseDuration(strings.ToLower(text))
		if err != nil {
			return nil, invalid("ack_timeout is %.40q; write a duration with its unit, such as 90s or 1h", text)
		}
	}
	h, err := o.connect(ctx, params)
	if err != nil {
		return nil, err
	}
	s, err := newSubscription(ctx, h, group, sub, &opts)
	if err != nil {
		return nil, errors.Join(err, h.release())
	}
	return s, nil
}

// parseURL returns the name in a URL and its parameters, none of which is empty. Its errors never quote the URL or a value,
// in which somebody may have put a token.
func parseURL(u *url.URL, what string, known ...string) (name string, params map[string]string, err error) {
	query, err := url.ParseQuery(u.RawQuery)
	name = strings.Trim(u.Host+u.Path, "/")
	switch {
	case u.User != nil || query.Has("token"):
		return "", nil, invalid("the URL has a user or a token; put the token in $POCKETMQ_TOKEN or URLOpener.Remote")
	case err != nil || u.Fragment != "":
		return "", nil, invalid("the URL's query is malformed; percent-encode each '%%', ';' and '#' in a value")
	case name == "":
		return "", nil, invalid("the URL names no %s; write %s://NAME", what, Scheme)
	case u.Port() != "":
		return "", nil, invalid("the URL's host has a port, but names the %s; give a server as addr=HOST:PORT", what)
	case u.Host != "" && strings.Trim(u.Path, "/") != "":
		return "", nil, invalid("the URL has both a host and a path; give a server as addr=HOST:PORT, "+
			"and put a name with a slash wholly in the path, as in %s:///a/b", Scheme)
	}
	params = map[string]string{}
	for _, given := range slices.Sorted(maps.Keys(query)) {
		key, value := strings.ToLower(strings.TrimSpace(given)), strings.TrimSpace(query.Get(given))
		switch {
		case !slices.Contains(known, key):
			return "", nil, invalid("the parameter %.40q is unknown; there are %s", given, strings.Join(known, ", "))
		case len(query[given]) > 1 || params[key] != "":
			return "", nil, invalid("the parameter %s is given twice", key)
		case value == "":
			return "", nil, invalid("the parameter %s is empty", key)
		}
		params[key] = value
	}
	return name, params, nil
}

func parseSubscription(params map[string]string) (mq.Subscription, error) {
	sub := mq.Subscription{Topic: params["topic"]}
	switch tags, sql := params["tags"], params["sql"]; {
	case sub.Topic == "":
		return sub, invalid("the parameter topic is missing; write %s://GROUP?topic=TOPIC", Scheme)
	case tags != "" && sql != "":
		return sub, invalid("both tags and sql are given; use one")
	case tags != "":
		sub.Filter = mq.Tags(tags)
	case sql != "":
		sub.Filter = mq.SQL(sql)
	}
	switch strings.ToLower(params["start"]) {
	case "", "earliest":
	case "latest":
		sub.Start = mq.Latest()
	default:
		return sub, invalid("start is %.40q; it must be earliest or latest", params["start"])
	}
	return sub, nil
}

func (o *URLOpener) connect(ctx context.Context, params map[string]string) (handle, error) {
	dir, addr := params["dir"], params["addr"]
	if dir == "" && addr == "" {
		dir, addr = os.Getenv("POCKETMQ_DIR"), os.Getenv("POCKETMQ_ADDR")
	}
	switch {
	case o.Broker != nil:
		return borrow(o.Broker), nil
	case (dir == "") == (addr == ""):
		return handle{}, invalid("give exactly one of the parameters dir and addr, or else set one of $POCKETMQ_DIR and $POCKETMQ_ADDR")
	case strings.HasPrefix(dir, "~"):
		return handle{}, invalid("the directory starts with '~', which only a shell expands; write its full path")
	case dir != "":
		return shareDirectory(dir, &o.Options)
	}
	opts := o.Remote
	opts.Token = cmp.Or(opts.Token, strings.TrimSpace(os.Getenv("POCKETMQ_TOKEN")))
	b, err := remote.Dial(ctx, addr, &opts)
	if err != nil {
		return handle{}, err
	}
	return handle{b, b.Close}, nil
}
