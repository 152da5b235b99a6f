// Package scale measures the controller manager on 5,000 Nodes while a zone is
// lost and other nodes join.
package scale
