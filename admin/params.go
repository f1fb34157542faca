package admin

import (
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/operator/input"
)

// link returns the relative URL of a route with pairs of name and value. It leaves out empty values.
func link(route string, pairs ...string) string { return linkWith(route, url.Values{}, pairs) }

// here is [link] for the current page with some parameters changed.
func (v *request) here(pairs ...string) string {
	params := maps.Clone(v.params)
	for _, ofNotice := range []string{"done", "n", "see"} {
		params.Del(ofNotice)
	}
	return linkWith(v.route, params, pairs)
}

func linkWith(route string, params url.Values, pairs []string) string {
	for i := 0; i+1 < len(pairs); i += 2 {
		params.Set(pairs[i], pairs[i+1])
		if pairs[i+1] == "" {
			params.Del(pairs[i])
		}
	}
	return strings.TrimSuffix("./"+route+"?"+params.Encode(), "?")
}

func topicLink(topic string) string { return link("topic", "topic", topic) }

func messageLink(topic string, id mq.MessageID) string {
	return link("message", "topic", topic, "id", string(id))
}

// param reads a parameter, and names it in the error.
func param[T any](v *request, name string, parse func(string) (T, error)) (T, error) {
	value, err := parse(v.params.Get(name))
	if err != nil {
		return value, v.badParam(name, err)
	}
	return value, nil
}

func (v *request) badParam(name string, err error) error {
	return errs.Invalid("%s is %.40q: %v", name, v.params.Get(name), err)
}

// given reports whether a parameter is there, and not blank.
func (v *request) given(name string) bool { return strings.TrimSpace(v.params.Get(name)) != "" }

func (v *request) whole(name string) (int, error) { return param(v, name, input.Whole[int]) }

// moment reads a time, which is in UTC by default, as are those on the pages. With ahead, "15m" lies in the future.
func (v *request) moment(name string, ahead bool) (time.Time, error) {
	return param(v, name, func(text string) (time.Time, error) { return input.Moment(text, v.broker.Now().UTC(), ahead) })
}

// pageLink returns the link in a parameter if it leads to one of the dashboard's pages, and otherwise nothing.
func (v *request) pageLink(name string) string {
	target, relative := strings.CutPrefix(v.params.Get(name), "./")
	route, query, _ := strings.Cut(target, "?")
	params, err := url.ParseQuery(query)
	if !relative || pages[route] == nil || err != nil {
		return ""
	}
	return linkWith(route, params, nil)
}

// id returns the ID of a message or a transaction. One that is malformed is left for the broker to refuse.
func (v *request) id() string {
	if id, err := input.ID(v.params.Get("id")); err == nil {
		return id
	}
	return v.params.Get("id")
}
