package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pocketmq/mq/internal/engine/delivery"
)

// indexedError is mq.BatchError, which this package cannot name.
type indexedError interface {
	~map[int]error
	error
}

// CallBatch runs a batch handler on a copy of items, and returns the failure of each item, or nil. The indexes of an E
// refer to the slice as the handler has left it. Whatever leaves it open which items have failed fails them all.
func CallBatch[E indexedError, Item comparable](items []Item, handler func([]Item) error) []error {
	left := slices.Clone(items)
	err := handler(left)
	failures := make([]error, len(items))
	indexed, choice, found := findIndexed[E](err)
	if found {
		listed, mistake := assign(indexed, positions(items, left), failures)
		_, bare := err.(E) //nolint:errorlint // Only a wrapper can add a failure to an E that has none.
		switch {
		case mistake != nil:
			err = fmt.Errorf("the whole batch has failed, since %w: %w", mistake, err)
			return slices.Repeat([]error{&delivery.Choice{Verdict: delivery.Retry, Cause: err}}, len(items))
		case listed > 0 || bare:
			return applyChoice(choice, failures)
		}
	}
	return slices.Repeat([]error{err}, len(items))
}

// findIndexed looks for an E that is all that err wraps, and for the outermost choice around it. An error that is joined
// to an E may concern any item, so that E does not count.
func findIndexed[E indexedError](err error) (indexed E, choice *delivery.Choice, found bool) {
	for err != nil {
		switch e := err.(type) { //nolint:errorlint // This walks the chain itself.
		case E:
			return e, choice, true
		case *delivery.Choice:
			choice = cmp.Or(choice, e)
		case interface{ Unwrap() []error }:
			if joined := e.Unwrap(); len(joined) == 1 {
				err = joined[0]
				continue
			}
		}
		err = errors.Unwrap(err)
	}
	return nil, nil, false
}

// positions returns where each element of left has been in items, or -1 if that is not known. One that has been
// replaced stands for the item in its place, unless others have moved.
func positions[Item comparable](items, left []Item) []int {
	index := make(map[Item]int, len(items))
	for i, item := range items {
		index[item] = i
	}
	was, moved := make([]int, len(left)), false
	for i, item := range left {
		from, known := index[item]
		if !known {
			from = -1
		}
		was[i] = from
		moved = moved || known && from != i
	}
	for i := 0; !moved && i < len(was); i++ {
		was[i] = i
	}
	return was
}

// assign copies each failure to its item's place, and counts them.
func assign(indexed map[int]error, was []int, failures []error) (listed int, mistake error) {
	for _, i := range slices.Sorted(maps.Keys(indexed)) {
		switch {
		case i < 0 || i >= len(was):
			return 0, fmt.Errorf("its BatchError has the index %d, and the batch has %d messages", i, len(was))
		case indexed[i] == nil:
		case was[i] < 0:
			return 0, fmt.Errorf("its BatchError has the index %d, where the handler has left none of the batch's deliveries", i)
		default:
			failures[was[i]] = indexed[i]
			listed++
		}
	}
	return listed, nil
}

// applyChoice gives the choice, if any, to the failures that have none of their own.
func applyChoice(choice *delivery.Choice, failures []error) []error {
	for i, err := range failures {
		if _, own := errors.AsType[*delivery.Choice](err); choice != nil && err != nil && !own {
			failures[i] = &delivery.Choice{Verdict: choice.Verdict, Delay: choice.Delay, Cause: err}
		}
	}
	return failures
}
