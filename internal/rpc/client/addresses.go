package client

import (
	"slices"
	"sync"
)

// maxAddresses is how many an Addresses keeps.
const maxAddresses = 64

// Addresses has the URLs of the leaders that the clients of one cluster have reached. They turn to those when none of their own
// answers, and so outlast the nodes that they were given. The zero value is empty, and nil keeps none.
type Addresses struct {
	mu   sync.Mutex
	urls []string // the latest last
	turn int
}

func (a *Addresses) add(url string) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.urls = slices.DeleteFunc(a.urls, func(known string) bool { return known == url })
	a.urls = append(a.urls[max(0, len(a.urls)+1-maxAddresses):], url)
}

// next returns each in turn, or nothing if there is none.
func (a *Addresses) next() string {
	if a == nil {
		return ""
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.urls) == 0 {
		return ""
	}
	a.turn++
	return a.urls[a.turn%len(a.urls)]
}
