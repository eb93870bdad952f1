package testserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
)

// KafkaCluster is franz-go's kfake, which speaks Kafka's protocol from inside the test's process. It is no real broker.
type KafkaCluster struct {
	*kfake.Cluster
	// Brokers is its address, and Options those of a data source for it.
	Brokers string
	Options map[string]string
	// KcatSettings are those of librdkafka that a reader needs, each as "name=value".
	KcatSettings []string

	settings []kfake.Opt
}

// Kafka starts one broker for a test. A new topic has three partitions.
func Kafka(t testing.TB, settings ...kfake.Opt) *KafkaCluster {
	t.Helper()
	address, err := reserveAddress()
	require(t, err)
	port, err := strconv.Atoi(portOf(address))
	require(t, err)
	k := &KafkaCluster{Brokers: net.JoinHostPort(host, portOf(address))}
	k.Options = map[string]string{"brokers": k.Brokers}
	k.settings = append([]kfake.Opt{kfake.Ports(port), kfake.DefaultNumPartitions(3)}, settings...)
	k.Start(t)
	t.Cleanup(func() { k.Close() })
	return k
}

// Start brings the broker back after Close. It has its topics again if it was given a kfake.DataDir.
func (k *KafkaCluster) Start(t testing.TB) {
	t.Helper()
	ListenAgain(t, func() (err error) {
		k.Cluster, err = kfake.NewCluster(k.settings...)
		return err
	})
}

// KafkaMessage is one that kcat has read. Value is nil for a tombstone.
type KafkaMessage struct {
	Partition int     `json:"partition"`
	Key       string  `json:"key"`
	Value     *string `json:"payload"`
}

// Kcat runs that program, which shares no code with the connector, and gives what it prints.
func (k *KafkaCluster) Kcat(t testing.TB, input string, args ...string) []byte {
	t.Helper()
	program, err := findProgram("kcat", "kcat")
	if err != nil {
		require(t, fmt.Errorf("kcat %w: put it on PATH, or run `make servers` where there is apt-get", errNotInstalled))
	}
	command := exec.CommandContext(t.Context(), program, append([]string{"-b", k.Brokers, "-q"}, args...)...)
	for _, setting := range k.KcatSettings {
		command.Args = append(command.Args, "-X", setting)
	}
	// An unpacked package has beside it the libraries that the system lacks.
	command.Env = append(os.Environ(), "LD_LIBRARY_PATH="+filepath.Join(filepath.Dir(program), "..", "lib"))
	var complaints bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("kcat %v: %v\n%s", args, err, &complaints)
	}
	return output
}

// Messages reads a whole topic with kcat. Those of one partition are in order.
func (k *KafkaCluster) Messages(t testing.TB, topic string) (messages []KafkaMessage) {
	t.Helper()
	output := k.Kcat(t, "", "-C", "-t", topic, "-o", "beginning", "-e", "-J", "-X", "fetch.wait.max.ms=5", "-X", "check.crcs=true")
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var message KafkaMessage
		require(t, decoder.Decode(&message))
		messages = append(messages, message)
	}
	return messages
}

// Replay gives the last value of each key that no tombstone has removed.
func (k *KafkaCluster) Replay(t testing.TB, topic string) map[string]string {
	t.Helper()
	values, partitions := map[string]string{}, map[string]int{}
	for _, message := range k.Messages(t, topic) {
		if partition, seen := partitions[message.Key]; seen && partition != message.Partition {
			t.Fatalf("topic %s has the key %s in two partitions", topic, message.Key)
		}
		partitions[message.Key] = message.Partition
		if message.Value == nil {
			delete(values, message.Key)
		} else {
			values[message.Key] = *message.Value
		}
	}
	return values
}
