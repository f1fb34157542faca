package operator

import "iter"

// Map applies f to each item. The result is never nil, so JSON shows it as a list.
func Map[From, To any](items []From, f func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}

// Each calls visit for up to limit items, or for all if limit is zero, and reports whether there are more.
func Each[T any](items iter.Seq2[T, error], limit int, visit func(T) error) (more bool, err error) {
	n := 0
	for item, err := range items {
		if err != nil {
			return false, err
		}
		n++
		if limit > 0 && n > limit {
			return true, nil
		}
		if err := visit(item); err != nil {
			return false, err
		}
	}
	return false, nil
}

// Take collects what Each would visit.
func Take[T any](items iter.Seq2[T, error], limit int) (taken []T, more bool, err error) {
	more, err = Each(items, limit, func(item T) error {
		taken = append(taken, item)
		return nil
	})
	return taken, more, err
}

// Where yields the items that are wanted, and any error.
func Where[T any](items iter.Seq2[T, error], wanted func(T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			if (err != nil || wanted(item)) && !yield(item, err) {
				return
			}
		}
	}
}

// Chain yields the items of each part in turn.
func Chain[Part, T any](parts []Part, items func(Part) iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, part := range parts {
			for item, err := range items(part) {
				if !yield(item, err) {
					return
				}
			}
		}
	}
}

// Concat yields the items of each sequence in turn.
func Concat[T any](all ...iter.Seq2[T, error]) iter.Seq2[T, error] {
	return Chain(all, func(items iter.Seq2[T, error]) iter.Seq2[T, error] { return items })
}

// Mapped converts items one by one, so that its caller need not hold on to whole messages.
func Mapped[From, To any](items iter.Seq2[From, error], convert func(From) To) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		for from, err := range items {
			var to To
			if err == nil {
				to = convert(from)
			}
			if !yield(to, err) {
				return
			}
		}
	}
}
