package admin

import (
	"errors"
	"slices"

	"github.com/pocketmq/mq"
)

// stateGroups is the groups in which a message has one state.
type stateGroups struct {
	State  mq.MessageState
	Groups []string
	// Others counts the groups that are not named.
	Others int
}

// namedGroups is how many groups a list names for each state.
const namedGroups = 2

// addStates lists first the groups in which a message has failed.
func (v *request) addStates(rows []messageRow) error {
	for i := range rows {
		r := &rows[i]
		statuses, err := v.broker.Status(v.ctx, r.Topic, r.ID)
		r.Statuses, r.Gone = statuses, errors.Is(err, mq.ErrNotFound)
		if err != nil && !r.Gone {
			return err
		}
		slices.SortStableFunc(r.Statuses, func(a, b mq.MessageStatus) int { return b.Attempts - a.Attempts })
	}
	return nil
}

// States sums up the row's Statuses.
func (r messageRow) States() (states []stateGroups) {
	for _, status := range r.Statuses {
		i := slices.IndexFunc(states, func(s stateGroups) bool { return s.State == status.State })
		if i < 0 {
			i = len(states)
			states = append(states, stateGroups{State: status.State})
		}
		if s := &states[i]; len(s.Groups) < namedGroups {
			s.Groups = append(s.Groups, status.ConsumerGroup)
		} else {
			s.Others++
		}
	}
	return states
}
