package remoting

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
)

// languages are the names that all versions of mqadmin know, at their codes in a binary header.
var languages = []string{"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", otherLanguage, "HTTP", "GO", "PHP", "OMS"}

const (
	otherLanguage = "OTHER"
	// unknownVersion is shown as one that is higher than any.
	unknownVersion = math.MaxInt16
)

type connectionData struct {
	ID       string `json:"clientId"`
	Address  string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int    `json:"version"`
}

// clientInfo is what a connection's client has last said of itself. Its slices and maps never change.
type clientInfo struct {
	connectionData
	producers []string
	starts    map[string]string // by group, where it starts if that is new
	manual    map[string]bool   // by group
}

// identify takes the client's name, language and version from a heartbeat.
func (c *conn) identify(id string, r *request) {
	c.client = connectionData{id, c.socket.RemoteAddr().String(), otherLanguage, min(max(r.Version, 0), unknownVersion)}
	if language := r.language(); slices.Contains(languages, language) {
		c.client.Language = language
	}
}

// publish shows the other connections what the client is a member of.
func (c *conn) publish() {
	info := clientInfo{c.client, slices.Collect(maps.Keys(c.producers)), map[string]string{}, map[string]bool{}}
	for group, m := range c.groups {
		info.starts[group], info.manual[group] = m.from, m.spec.Manual
	}
	if info.ID != "" {
		c.server.setClient(c, info)
	}
}

// producerConnections knows only those of this gateway, since the broker keeps no list of producers.
func (c *conn) producerConnections(_ context.Context, r *request) (command, error) {
	group := r.text("producerGroup")
	var connections []connectionData
	for _, client := range c.server.listClients() {
		if slices.Contains(client.producers, group) {
			connections = append(connections, client.connectionData)
		}
	}
	if len(connections) == 0 {
		return command{}, cmp.Or(r.err, fmt.Errorf("no producer of group %.255q has sent a heartbeat to this gateway", group))
	}
	return command{body: toJSON(map[string][]connectionData{"connectionSet": connections})}, nil
}

type groupConnections struct {
	Connections   []connectionData            `json:"connectionSet"`
	Subscriptions map[string]subscriptionInfo `json:"subscriptionTable"`
	Type          string                      `json:"consumeType"`
	Model         string                      `json:"messageModel"`
	From          string                      `json:"consumeFromWhere,omitempty"` // is known only of this gateway's consumers
}

type subscriptionInfo struct {
	Topic string   `json:"topic"`
	Expr  string   `json:"subString"`
	Type  string   `json:"expressionType"`
	Tags  []string `json:"tagsSet"`
}

func subscriptionInfoOf(sub backend.Subscription) subscriptionInfo {
	d := subscriptionDataOf(sub.Filter)
	info := subscriptionInfo{Topic: sub.Topic, Expr: d.SubString, Type: d.ExpressionType, Tags: []string{}}
	if !sub.Filter.SQL {
		info.Tags = append(info.Tags, filter.SplitTags(sub.Filter.Expr)...)
	}
	return info
}

// consumerConnections lists a group's consumers of any kind. It has only the names of those that are not this gateway's.
func (c *conn) consumerConnections(ctx context.Context, r *request) (command, error) {
	g, groupErr := c.host.GroupWithinReach(ctx, r.text("consumerGroup"))
	stats, err := c.host.Stats(ctx)
	if err := cmp.Or(r.err, unlessMissing(groupErr), err); err != nil {
		return command{}, err
	}
	d := groupConnections{Subscriptions: map[string]subscriptionInfo{}, Type: pushes, Model: clustering}
	byName := map[string]connectionData{}
	for _, s := range stats.Subscriptions {
		if s.ConsumerGroup != g.Name {
			continue
		}
		for _, name := range named(s.Consumers) {
			byName[name] = connectionData{name, "unknown", otherLanguage, unknownVersion}
		}
		if s.Broadcast {
			d.Model = broadcasting
		}
	}
	for _, client := range c.server.listClients() {
		if from, member := client.starts[g.Name]; member && byName[client.ID].ID != "" {
			byName[client.ID] = client.connectionData
			d.From = cmp.Or(d.From, "CONSUME_FROM_FIRST_OFFSET")
			if from == fromEnd || from == fromTime {
				d.From = from
			}
			if client.manual[g.Name] {
				d.Type = pulls
			}
		}
	}
	if len(byName) == 0 {
		return command{}, codedError{codeOffline, fmt.Errorf("consumer group %.255q has no consumer", r.Fields["consumerGroup"])}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		d.Connections = append(d.Connections, byName[name])
	}
	for _, sub := range g.Subscriptions {
		d.Subscriptions[sub.Topic] = subscriptionInfoOf(sub)
	}
	return command{body: toJSON(d)}, nil
}
