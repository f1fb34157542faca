//go:build race

package main

// fleet is a tenth of its size under the race detector, which would take half a minute over all of it.
const fleet = 1000
