package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/delivery"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/rules"
	"github.com/pocketmq/mq/internal/engine/stored"
	"github.com/pocketmq/mq/internal/errs"
)

// In a rolling deploy a group's consumers have several filters. The subscription then wants what any of them matches,
// and gives each message to a consumer whose own filter does.

const (
	maxFilters = 8
	// filterGrace is how long a filter stays in force without a consumer, while others have some. That lets a new
	// version crash and start again.
	filterGrace = 10 * time.Minute
)

// memberFilter is a filter as it was given, and compiled.
type memberFilter struct {
	source backend.Filter
	filter.Filter
}

// filterVersion is one of the filters of a deploy.
type filterVersion struct {
	stored.FilterVersion
	filter filter.Filter
	idle   bool // Unused is counting.
}

// filterSet is a subscription's filters.
type filterSet struct {
	versions []filterVersion // oldest first
	inForce  filter.Set
	reviewed time.Duration // when Unused was last brought up to date, by the clock's Elapsed
	alarm    alarm         // ends a grace
}

func versionOfFilter(f memberFilter) filterVersion {
	return filterVersion{FilterVersion: stored.FilterVersion{Source: f.source}, filter: f.Filter}
}

// loadFilters takes a definition that has been checked.
func loadFilters(def *stored.Subscription) (versions []filterVersion) {
	for _, v := range def.Filters() {
		compiled, _ := rules.Compile(v.Source)
		versions = append(versions, filterVersion{FilterVersion: v, filter: compiled})
	}
	return versions
}

// stored returns the versions for a definition, which leaves out an only one.
func (fs *filterSet) stored() (versions []stored.FilterVersion) {
	if len(fs.versions) == 1 {
		return nil
	}
	for _, v := range fs.versions {
		versions = append(versions, v.FilterVersion)
	}
	return versions
}

func (fs *filterSet) set(versions []filterVersion) {
	fs.versions, fs.inForce = versions, nil
	for _, v := range versions {
		if !v.Ended {
			fs.inForce = append(fs.inForce, v.filter)
		}
	}
}

func (fs *filterSet) index(f filter.Filter) int {
	return slices.IndexFunc(fs.versions, func(v filterVersion) bool { return v.filter.Canonical == f.Canonical })
}

// sources returns the filters in force.
func (fs *filterSet) sources() (sources []backend.Filter) {
	for _, v := range fs.versions {
		if !v.Ended {
			sources = append(sources, v.Source)
		}
	}
	return sources
}

// endedFilters returns those whose messages are to become dead letters. Pull consumers have none.
func (s *subscription) endedFilters() (ended []delivery.EndedFilter) {
	for _, v := range s.filters.versions {
		if v.Ended && !s.def.Pull {
			ended = append(ended, delivery.EndedFilter{Filter: v.filter, Below: v.Below})
		}
	}
	return ended
}

// checkFilter returns why a consumer cannot read with a filter beside the subscription's others, or nil.
func (s *subscription) checkFilter(c *consumer, f filter.Filter) error {
	if s.filters.inForce.Index(f) >= 0 {
		return nil
	}
	inUse := map[string]bool{}
	for _, m := range s.members {
		if m.consumer == c {
			continue
		}
		inUse[m.filter.Canonical] = true
		if !filter.Related(f, m.filter.Filter) {
			return fmt.Errorf("%w: another consumer of group %q reads topic %q with the unrelated filter %.80q; "+
				"give this consumer a group of its own, or close the others first, or first deploy a filter that has both",
				errs.ErrConflict, c.Group, s.topic.Name, m.filter.source.Expr)
		}
	}
	if len(inUse) >= maxFilters {
		return fmt.Errorf("%w: the consumers of group %q read topic %q with %d different filters, which is the limit; close some first, or use another group",
			errs.ErrConflict, c.Group, s.topic.Name, maxFilters)
	}
	return nil
}

func (s *subscription) inUse(f filter.Filter) bool {
	return slices.ContainsFunc(s.members, func(m *member) bool { return m.filter.Canonical == f.Canonical })
}

// addFilter follows the arrival of a member, or a SubscribeGroup. A new filter takes the place of all others unless a member
// has one of them.
func (s *subscription) addFilter(f memberFilter) {
	versions := slices.Clone(s.filters.versions)
	added := versionOfFilter(f)
	switch i := s.filters.index(f.Filter); {
	case i >= 0 && len(versions) == 1:
		return
	case i >= 0:
		versions[i].Ended, versions[i].Below = false, 0
	case !slices.ContainsFunc(s.members, func(m *member) bool { return m.filter.Canonical != f.Canonical }):
		s.warnOfEndedFilters(versions, f.Filter)
		versions = []filterVersion{added}
	default:
		versions = append(versions, added)
	}
	s.reviewVersions(versions)
}

// retireFilter follows a member's orderly departure. The last of an older version ends its filter at once, since that is
// how a deploy ends.
func (s *subscription) retireFilter(f filter.Filter) {
	versions, i := slices.Clone(s.filters.versions), s.filters.index(f)
	if i >= 0 && !s.inUse(f) && slices.ContainsFunc(versions[i+1:], func(v filterVersion) bool { return s.inUse(v.filter) }) {
		s.endFilter(&versions[i])
		s.reviewVersions(versions)
	}
}

func (s *subscription) endFilter(v *filterVersion) {
	v.Ended, v.Below = true, s.topic.log.Appended().Seq
}

// warnOfEndedFilters is for an only member's new filter, which may pass over a backlog that the last one wanted.
func (s *subscription) warnOfEndedFilters(versions []filterVersion, next filter.Filter) {
	for _, v := range versions {
		if !v.Ended && !next.Covers(v.filter) && s.Cursor() < s.topic.log.End().Seq {
			s.logFilterEnd("a group with a backlog has a new filter; reset it to get what only the old one matched", v)
		}
	}
}

func (s *subscription) logFilterEnd(text string, v filterVersion) {
	s.engine.logLimited(&s.logs.filter, slog.LevelWarn, text, func() []any {
		return []any{"group", s.group.Name, "topic", s.topic.Name, "filter", fmt.Sprintf("%.80s", cmp.Or(v.Source.Expr, "*"))}
	})
}

// reviewFilters follows the departure of a member, and the alarm.
func (s *subscription) reviewFilters() {
	if len(s.filters.versions) > 1 {
		s.reviewVersions(slices.Clone(s.filters.versions))
	}
}

// reviewVersions counts the time for which filters have been unused, ends those that are over, and keeps the rest.
func (s *subscription) reviewVersions(versions []filterVersion) {
	elapsed := s.engine.cfg.Clock.Elapsed()
	var kept []filterVersion
	for i, v := range versions {
		if v.idle {
			v.Unused += elapsed - s.filters.reviewed
		}
		used := s.inUse(v.filter)
		if used {
			v.Unused = 0
		}
		v.idle = !used && len(s.members) > 0
		over := v.idle && (v.Unused >= filterGrace || len(versions)-i > 2*maxFilters)
		if over && !v.Ended {
			s.logFilterEnd("a filter has had no consumer for 10 minutes, and no longer holds; reset the group if it comes back", v)
			s.endFilter(&v)
		}
		if over && s.Cursor() >= v.Below || len(versions)-i > 2*maxFilters && v.Ended {
			continue
		}
		if v.idle {
			s.engine.alarms.set(&s.filters.alarm, s.Now().Steady+int64(filterGrace-v.Unused%filterGrace))
		}
		kept = append(kept, v)
	}
	s.filters.reviewed = elapsed
	s.setFilters(kept)
}

func (s *subscription) setFilters(versions []filterVersion) {
	before, old := s.filters.inForce, s.filters.sources()
	s.filters.set(versions)
	if !s.filters.inForce.Equal(before) {
		end := s.refilterPolls()
		if s.Frontier() > s.Cursor() {
			end = s.reached()
		}
		s.endSegment(stored.Segment{End: end, Filters: old})
	}
	sources := s.filters.sources()
	s.def.Filter = sources[len(sources)-1]
	s.def.Versions = s.filters.stored()
	s.saveDef()
	s.SetPolicy(s.policy())
	s.changed()
	if !s.filters.inForce.Equal(before) {
		s.topic.endWaits(s)
		s.rebalance()
	}
}

// forgetEndedFilters follows a reset, after which no message is owed to them.
func (s *subscription) forgetEndedFilters() {
	for i := range s.filters.versions {
		s.filters.versions[i].Below = 0
	}
	s.def.Versions = s.filters.stored()
	s.SetPolicy(s.policy())
}

// filterIndex returns the place of the member's filter among those in force.
func (m *member) filterIndex() int {
	if fs := m.subscription.filters.inForce; len(fs) > 1 {
		return fs.Index(m.filter.Filter)
	}
	return 0
}

// mayHaveWork reports whether the member could be given a message.
func (m *member) mayHaveWork() bool {
	return m.subscription.MayHaveWork() || m.subscription.MayClaim(m.filterIndex())
}
