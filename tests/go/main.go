// Checks Docket's checkpoints and proofs with the code that Go's checksum database is checked with.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type claims struct {
	Key, Older, Newer, Record string
	Position                  int64
	Inclusion                 tlog.RecordProof
	Consistency               tlog.TreeProof
}

func check(what string, err error) {
	if err != nil {
		log.Fatalf("%s: %v", what, err)
	}
}

func open(checkpoint string, verifier note.Verifier) tlog.Tree {
	signed, err := note.Open([]byte(checkpoint), note.VerifierList(verifier))
	check("checkpoint", err)
	// ParseTree knows only its own log's first line.
	_, sizeAndRoot, _ := strings.Cut(signed.Text, "\n")
	tree, err := tlog.ParseTree([]byte("go.sum database tree\n" + sizeAndRoot))
	check("checkpoint", err)
	return tree
}

func main() {
	var all []claims
	check("input", json.NewDecoder(os.Stdin).Decode(&all))
	for _, it := range all {
		verifier, err := note.NewVerifier(it.Key)
		check("key", err)
		older, newer := open(it.Older, verifier), open(it.Newer, verifier)
		leaf := tlog.RecordHash([]byte(it.Record))
		check("inclusion", tlog.CheckRecord(it.Inclusion, newer.N, newer.Hash, it.Position-1, leaf))
		check("consistency", tlog.CheckTree(it.Consistency, newer.N, newer.Hash, older.N, older.Hash))
	}
	fmt.Println(len(all), "accepted")
}
