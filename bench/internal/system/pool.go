package system

// pooled returns a function that has one of so many goroutines call handle. With none, that is handle itself. They
// last as long as the process, which makes one run.
func pooled[T any](goroutines int, handle func(T)) func(T) {
	if goroutines == 0 {
		return handle
	}
	work := make(chan T, goroutines)
	for range goroutines {
		go func() {
			for item := range work {
				handle(item)
			}
		}()
	}
	return func(item T) { work <- item }
}
