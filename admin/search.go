package admin

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator"
)

const (
	// searchWidth is how many topics are asked at once, which hides a remote broker's round trips.
	searchWidth = 16
	// hitsPerTopic keeps one topic from filling a search of all.
	hitsPerTopic = 5
	// shownStates is how many groups' states a hit lists.
	shownStates = 6
)

type searchResult struct {
	listing[messageRow]
	Query, Topic string
	// Unfinished names where the search ran out of time.
	Unfinished []string
}

func (v *request) search() (page, error) {
	s := searchResult{Query: strings.TrimSpace(v.params.Get("q")), Topic: v.params.Get("topic")}
	var err error
	if s.Query != "" && s.Topic != "" {
		err = v.searchTopic(&s)
	} else if s.Query != "" {
		err = v.searchAll(&s)
	}
	if err == nil {
		err = v.addStates(s.Rows)
	}
	for i := range s.Rows {
		r := &s.Rows[i]
		r.OtherGroups = max(0, len(r.Statuses)-shownStates)
		r.Statuses = r.Statuses[:len(r.Statuses)-r.OtherGroups]
	}
	return page{template: "search", Title: "Search", Section: "search", Data: s}, err
}

// hitOf leads to a half message's transaction, since the message has no page yet.
func hitOf(m operator.Match) messageRow {
	row := rowOf(m.Record)
	if m.Tx != "" {
		row.Half, row.Href = true, link("transactions", "id", string(m.Tx))
	}
	return row
}

func (v *request) searchTopic(s *searchResult) (err error) {
	s.listing, err = pageOfScan(v, func(ctx context.Context) iter.Seq2[messageRow, error] {
		half := operator.Where(operator.FindHalf(ctx, v.broker, s.Query), func(m operator.Match) bool { return m.Topic == s.Topic })
		return operator.Mapped(operator.Concat(half, operator.Find(ctx, v.broker, s.Topic, s.Query)), hitOf)
	})
	if s.CutShort {
		s.CutShort, s.Unfinished = false, []string{s.Topic}
	}
	return err
}

// topicHits is the first hits in one topic.
type topicHits []messageRow

// add reports false if there is no room, and then marks the last hit.
func (h *topicHits) add(m operator.Match) bool {
	if len(*h) == hitsPerTopic {
		(*h)[hitsPerTopic-1].More = true
		return false
	}
	*h = append(*h, hitOf(m))
	return true
}

// searchAll goes through the topics until it has a page or is out of time, and links to the remaining ones.
func (v *request) searchAll(s *searchResult) error {
	topics := v.topicRows(func(t mq.TopicStats) bool { return t.Messages+t.Delayed+t.Half > 0 })
	if from := slices.IndexFunc(topics, func(t topicRow) bool { return t.Name == v.params.Get("from") }); from > 0 {
		topics = topics[from:]
		s.First = v.here("from", "")
	}
	half, err := v.halfHits(s)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(v.ctx, scanBudget)
	defer cancel()
	for chunk := range slices.Chunk(topics, searchWidth) {
		if ctx.Err() != nil {
			s.CutShort, s.Next = true, v.here("from", chunk[0].Name)
			return nil
		}
		hits, failures := make([]topicHits, len(chunk)), make([]error, len(chunk))
		var wg sync.WaitGroup
		for i, t := range chunk {
			wg.Go(func() { hits[i], failures[i] = v.firstHits(ctx, t.Name, s.Query, half[t.Name]) })
		}
		wg.Wait()
		for i, t := range chunk {
			switch err := failures[i]; {
			case len(s.Rows) >= pageRows:
				s.Next = v.here("from", t.Name)
				return nil
			case errors.Is(err, context.DeadlineExceeded):
				s.Unfinished = append(s.Unfinished, t.Name)
			case err != nil && !errors.Is(err, mq.ErrNotFound):
				return err
			}
			s.Rows = append(s.Rows, hits[i]...)
		}
	}
	return nil
}

// halfHits returns the half messages by topic. It has a budget of its own, so that many of them hide no other message.
func (v *request) halfHits(s *searchResult) (map[string]topicHits, error) {
	ctx, cancel := context.WithTimeout(v.ctx, scanBudget)
	defer cancel()
	byTopic := map[string]topicHits{}
	for m, err := range operator.FindHalf(ctx, v.broker, s.Query) {
		if errors.Is(err, context.DeadlineExceeded) {
			s.Unfinished = append(s.Unfinished, "the pending transactions")
			break
		} else if err != nil {
			return nil, err
		}
		hits := byTopic[m.Topic]
		hits.add(m)
		byTopic[m.Topic] = hits
	}
	return byTopic, nil
}

// firstHits adds to a topic's hits. With an error, it returns those that it has.
func (v *request) firstHits(ctx context.Context, topic, query string, hits topicHits) (topicHits, error) {
	for m, err := range operator.Find(ctx, v.broker, topic, query) {
		if err != nil || !hits.add(m) {
			return hits, err
		}
	}
	return hits, nil
}
