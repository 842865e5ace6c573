// Package layout tests the rules of the module as a whole: what the core may import, what keeps `go install` and
// static builds working, and that the manual's Go compiles.
package layout
