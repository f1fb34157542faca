package mq

import (
	"strconv"
)

// orZero returns a copy of the options that p points to, if any.
func orZero[T any](p *T) (options T) {
	if p != nil {
		options = *p
	}
	return options
}

// convert applies f to each item.
func convert[From, To any](items []From, f func(From) To) []To {
	if len(items) == 0 {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}

// nameOf returns the name of an enumeration's value, which counts from zero.
func nameOf(value int, names ...string) string {
	if value < 0 || value >= len(names) || names[value] == "" {
		return strconv.Itoa(value)
	}
	return names[value]
}
