//go:build !race

package main

// fleet is the number of endpoints in the largest test.
const fleet = 10_000
