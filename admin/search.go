package admin

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/pocketmq/mq"
)

const (
	// searchWidth is how many topics are asked at once, which hides a remote broker's round trips.
	searchWidth = 16
	// hitsPerTopic keeps one topic from filling a search of all.
	hitsPerTopic = 5
	// shownStates is how many groups' states a hit lists.
	shownStates = 6
)

type hit struct {
	messageRow
	States []mq.MessageStatus
	Others int
	// More reports that it is the last one shown of a topic that has more.
	More bool
}

func (v *request) search() (page, error) {
	data := struct {
		listing[hit]
		Query, Topic string
	}{Query: strings.TrimSpace(v.params.Get("q")), Topic: v.params.Get("topic")}
	var err error
	if data.Query != "" && data.Topic != "" {
		data.listing, err = pageOfScan(v, func(ctx context.Context) iter.Seq2[hit, error] { return v.find(ctx, data.Topic, data.Query) })
	} else if data.Query != "" {
		data.listing, err = v.searchAll(data.Query)
	}
	for i := 0; i < len(data.Rows) && err == nil; i++ {
		err = v.addStates(&data.Rows[i])
	}
	return page{template: "search", Title: "Search", Section: "search", Data: data}, err
}

// find yields a topic's message with that ID, and then those with that key.
func (v *request) find(ctx context.Context, topic, query string) iter.Seq2[hit, error] {
	return mapped(func(yield func(*mq.Record, error) bool) {
		if r, err := v.broker.FindByID(ctx, topic, mq.MessageID(idOrText(query))); errors.Is(err, mq.ErrNotFound) || yield(r, err) {
			v.broker.FindByKey(ctx, topic, query)(yield)
		}
	}, func(r *mq.Record) hit { return hit{messageRow: rowOf(r)} })
}

// searchAll goes through the topics until it has a page or is out of time, and links to the remaining ones.
func (v *request) searchAll(query string) (l listing[hit], err error) {
	ctx, cancel := context.WithTimeout(v.ctx, scanBudget)
	defer cancel()
	topics := v.topicRows(func(t mq.TopicStats) bool { return t.Messages+t.Delayed > 0 })
	if from := slices.IndexFunc(topics, func(t topicRow) bool { return t.Name == v.params.Get("from") }); from > 0 {
		topics = topics[from:]
		l.First = v.here("from", "")
	}
	for chunk := range slices.Chunk(topics, searchWidth) {
		hits, failures := make([][]hit, len(chunk)), make([]error, len(chunk))
		var wg sync.WaitGroup
		for i, t := range chunk {
			wg.Go(func() { hits[i], failures[i] = v.firstHits(ctx, t.Name, query) })
		}
		wg.Wait()
		for i, t := range chunk {
			l.CutShort = errors.Is(failures[i], context.DeadlineExceeded)
			if l.CutShort || len(l.Rows) >= pageRows {
				l.Next = v.here("from", t.Name)
				return l, nil
			} else if failures[i] != nil && !errors.Is(failures[i], mq.ErrNotFound) {
				return l, failures[i]
			}
			l.Rows = append(l.Rows, hits[i]...)
		}
	}
	return l, nil
}

func (v *request) firstHits(ctx context.Context, topic, query string) (hits []hit, err error) {
	for h, err := range v.find(ctx, topic, query) {
		if err != nil {
			return nil, err
		}
		if len(hits) == hitsPerTopic {
			hits[hitsPerTopic-1].More = true
			break
		}
		hits = append(hits, h)
	}
	return hits, nil
}

// addStates lists first the groups in which the message has failed.
func (v *request) addStates(h *hit) error {
	states, err := v.broker.Status(v.ctx, h.Topic, h.ID)
	if errors.Is(err, mq.ErrNotFound) {
		return nil
	}
	slices.SortStableFunc(states, func(a, b mq.MessageStatus) int { return b.Attempts - a.Attempts })
	h.States = states[:min(len(states), shownStates)]
	h.Others = len(states) - len(h.States)
	return err
}
