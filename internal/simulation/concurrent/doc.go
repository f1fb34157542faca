// Package concurrent holds tests in which many goroutines call a broker or a cluster while faults strike it.
package concurrent
