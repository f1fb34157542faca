package admin

import (
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
)

// link returns the relative URL of a route with pairs of name and value. It leaves out empty values.
func link(route string, pairs ...string) string { return linkWith(route, url.Values{}, pairs) }

// here is [link] for the current page with some parameters changed.
func (v *visit) here(pairs ...string) string {
	params := maps.Clone(v.params)
	params.Del("done")
	params.Del("n")
	return linkWith(v.route, params, pairs)
}

func linkWith(route string, params url.Values, pairs []string) string {
	for i := 0; i+1 < len(pairs); i += 2 {
		if params.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			params.Del(pairs[i])
		}
	}
	return strings.TrimSuffix("./"+route+"?"+params.Encode(), "?")
}

// deadLettersOf returns the group whose dead letters a topic takes, if it is such a topic.
func deadLettersOf(topic string) (group string, ok bool) {
	return strings.CutPrefix(topic, mq.DeadLetterTopic(""))
}

func topicLink(topic string) string { return link("topic", "topic", topic) }

func messageLink(topic string, id mq.MessageID) string {
	return link("message", "topic", topic, "id", string(id))
}

// whole reads a parameter that has to be a whole number.
func (v *visit) whole(name string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(v.params.Get(name)))
	if err != nil || n < 0 {
		return 0, errs.Invalid("%s is %.32q, and has to be a whole number", name, v.params.Get(name))
	}
	return n, nil
}

// instant reads what a datetime-local input sends, as UTC.
func (v *visit) instant(name string) (time.Time, error) {
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout, v.params.Get(name)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errs.Invalid("%s is %.32q, and has to be a time such as 2026-01-31T14:30:00", name, v.params.Get(name))
}
