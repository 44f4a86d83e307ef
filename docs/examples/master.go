// A small master that records its allocations by piping JSON lines to `accounting record`.
//
// It runs nothing itself. Its work comes on standard input, one command on each line:
//
//	TIME start [ID...]   begin, and adopt the allocations that survived the last master
//	TIME run ID USER     request one slot, and grant it at once
//	TIME beat            send a heartbeat
//	TIME end ID          release the allocation
//
// TIME is RFC 3339, or "now". Its arguments are passed on to `accounting record`:
//
//	go build master.go && ./master --db accounting.db --spool spool/
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Args are a call's own arguments, by the names that they have in Python.
type Args map[string]any

// Recorder stands for one life of the master. Any goroutine may call Send.
type Recorder struct {
	source  string
	started time.Time
	process *exec.Cmd
	pipe    io.WriteCloser
}

// NewRecorder starts `accounting record`, which reports bad events on our standard error.
func NewRecorder(source string, started time.Time, flags []string) (*Recorder, error) {
	process := exec.Command("accounting", append([]string{"record"}, flags...)...)
	process.Stderr = os.Stderr
	pipe, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &Recorder{source, started, process, pipe}, process.Start()
}

// Send writes one event, in one write. It is always safe to send the same event again.
func (r *Recorder) Send(event string, at time.Time, args Args) error {
	line := Args{"event": event, "source": r.source, "started": r.started, "at": at}
	for key, value := range args {
		line[key] = value
	}
	return json.NewEncoder(r.pipe).Encode(line)
}

// Close returns nil once every event is in the ledger or in the spool.
func (r *Recorder) Close() error {
	r.pipe.Close()
	return r.process.Wait()
}

func main() {
	var recorder *Recorder
	commands := bufio.NewScanner(os.Stdin)
	for commands.Scan() {
		words := strings.Fields(commands.Text())
		if len(words) < 2 {
			log.Fatalf("expected a time and a command, not %q", commands.Text())
		}
		at, command, operands := parseTime(words[0]), words[1], words[2:]

		switch {
		case command == "start" && recorder == nil:
			recorder = start(at, operands)
		case recorder == nil:
			log.Fatal("the first command must be start")
		case command == "run" && len(operands) == 2:
			id, user := operands[0], operands[1]
			request := Args{"id": id, "username": user, "resource_pool": "gpu", "slots": 1}
			check(recorder.Send("queued", at, request))
			check(recorder.Send("allocated", at, Args{"id": id}))
		case command == "beat":
			check(recorder.Send("heartbeat", at, nil))
		case command == "end" && len(operands) == 1:
			check(recorder.Send("released", at, Args{"id": operands[0], "outcome": "completed"}))
		default:
			log.Fatalf("cannot do %q", commands.Text())
		}
		fmt.Println("done:", commands.Text())
	}
	if recorder != nil {
		check(recorder.Close())
	}
}

// start begins a life of the master: it restores the survivors, and then has the rest closed.
func start(now time.Time, survivors []string) *Recorder {
	recorder, err := NewRecorder("prod", now, os.Args[1:])
	check(err)
	for _, id := range survivors {
		var unknown time.Time // The ledger keeps the request time that it has.
		check(recorder.Send("restored", now, Args{"id": id, "request_time": unknown, "running": true}))
	}
	check(recorder.Send("recover", now, nil))
	check(recorder.Send("heartbeat", now, nil))
	return recorder
}

func parseTime(word string) time.Time {
	if word == "now" {
		return time.Now()
	}
	at, err := time.Parse(time.RFC3339, word)
	check(err)
	return at
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
