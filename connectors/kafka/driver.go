// Package kafka writes tables to Kafka topics: a message for each change of a row,
// keyed by the row's key, and a tombstone for a key that is gone.
//
// A topic's rows are the last messages of its keys, so reading it back is replaying it.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"tap/connectors"
	"tap/connectors/internal/tlsoption"
)

const connectTimeout = 5 * time.Second

// Driver declares the data source "kafka".
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    "kafka",
		Summary: "Kafka, as a target: a table is a compacted topic, and a row is a message",
		Example: `DataSource("kafka", "Events", {"brokers": "localhost:9092", "topic_prefix": "shop."}).save()`,
		Options: append([]connectors.Option{
			{Name: "brokers", Type: connectors.OptionText, Required: true, Help: "One or more host:port, with commas between them"},
			{Name: "topic_prefix", Type: connectors.OptionText, Help: `What a topic's name has before its table's, as in "shop."`},
			{
				Name: "format", Type: connectors.OptionText, Default: "json", Choices: []string{"json", "debezium"},
				Help: "What a message holds: json for the row, or debezium for that envelope of the change",
			},
			{Name: "username", Type: connectors.OptionText, Help: "The SASL user"},
			{Name: "password", Type: connectors.OptionText, Secret: true, Help: "The SASL password"},
			{
				Name: "sasl_mechanism", Type: connectors.OptionText, Choices: []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"},
				Help: "How to log in as username. Unset, it is SCRAM-SHA-512",
			},
		}, tlsoption.DeclarationsWith("True uses TLS and verifies the brokers, and any other tls option implies it")...),
		Connect: connect,
	}
}

// conn is a cluster's topics under one prefix.
type conn struct {
	brokers, prefix string
	debezium        bool
	log             *slog.Logger
	tls             tlsoption.Policy
	cluster         string
	// admin makes every request but those to produce.
	admin     *kgo.Client
	producers producers
}

var (
	_ connectors.TopicSink   = (*conn)(nil)
	_ connectors.MarkingSink = (*conn)(nil)
)

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	options := config.Options
	c := &conn{brokers: options["brokers"], prefix: options["topic_prefix"], debezium: options["format"] == "debezium", log: config.Log}
	if strings.ContainsAny(c.brokers, `/@"`) {
		// The value stays out of the message, since a URL may hold a password.
		return nil, connectors.WithRemedy(errors.New(`option "brokers" is not a list of host:port`), `write it as "kafka1:9092,kafka2:9092", and set username, password and tls apart`)
	}
	if !isLegal(c.prefix + "t") {
		return nil, connectors.WithRemedy(fmt.Errorf(`option "topic_prefix": %q cannot begin the name of a topic`, c.prefix), "write it with %s", legalNames)
	}
	seeds := strings.FieldsFunc(c.brokers, func(r rune) bool { return r == ',' || r == ' ' })
	if len(seeds) == 0 {
		return nil, connectors.WithRemedy(errors.New(`option "brokers" names no broker`), `write it as "kafka1:9092,kafka2:9092"`)
	}
	var err error
	if c.tls, err = tlsoption.Read(options); err != nil {
		return nil, err
	}
	if c.tls.Optional {
		c.tls = tlsoption.Policy{} // a listener speaks TLS or does not, and offers no choice
	}
	mechanisms, err := login(options)
	if err != nil {
		return nil, err
	}
	c.producers.clients = map[string]*producer{}
	c.producers.options = []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID("tap"), kgo.Dialer(c.dial), kgo.SASL(mechanisms...), kgo.DisableClientMetrics(),
		kgo.RequestRetries(3), kgo.MetadataMinAge(250 * time.Millisecond),
	}
	if c.admin, err = kgo.NewClient(c.producers.options...); err != nil {
		return nil, connectors.WithRemedy(fmt.Errorf(`option "brokers": %w`, err), `write it as "kafka1:9092,kafka2:9092"`)
	}
	if err := c.greet(ctx); err != nil {
		c.admin.Close()
		return nil, err
	}
	return c, nil
}

func login(options connectors.Options) ([]sasl.Mechanism, error) {
	user, password, mechanism := options["username"], options["password"], options["sasl_mechanism"]
	switch {
	case user+password+mechanism == "":
		return nil, nil
	case user == "" || password == "":
		return nil, connectors.WithRemedy(errors.New("SASL needs a user and a password"), "set both username and password")
	case mechanism == "PLAIN":
		return []sasl.Mechanism{plain.Auth{User: user, Pass: password}.AsMechanism()}, nil
	case mechanism == "SCRAM-SHA-256":
		return []sasl.Mechanism{scram.Auth{User: user, Pass: password}.AsSha256Mechanism()}, nil
	default:
		return []sasl.Mechanism{scram.Auth{User: user, Pass: password}.AsSha512Mechanism()}, nil
	}
}

// dial makes a socket that discards what it has not sent when it is closed, or its process dies.
// The kernel would otherwise go on sending an abandoned request, which could land after newer ones.
func (c *conn) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	err = socket.(*net.TCPConn).SetLinger(0)
	if err == nil && c.tls.Config != nil {
		config := c.tls.Config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(address) // which has just been dialled
		secure := tls.Client(socket, config)
		socket, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return socket, nil
}

// greet logs in, and tries the addresses that the brokers give for themselves, which every later request goes to.
func (c *conn) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	cluster, err := request.RequestWith(ctx, c.admin)
	if err != nil {
		return c.explain(err)
	}
	if cluster.ClusterID != nil {
		c.cluster = *cluster.ClusterID
	}
	for _, broker := range cluster.Brokers {
		if _, err = c.admin.Broker(int(broker.NodeID)).Request(ctx, request); err == nil {
			return nil
		}
	}
	return connectors.Transient(connectors.WithRemedy(
		fmt.Errorf("%s answers, but no broker does at the address that it advertises: %w", c.brokers, cmp.Or(err, error(kerr.BrokerNotAvailable))),
		"set the brokers' advertised.listeners to addresses that this machine can reach"))
}

// explain adds the remedy to the error of a request, and marks it if a retry may cure it.
func (c *conn) explain(err error) error {
	if untrusted := tlsoption.Untrusted(c.brokers, err); untrusted != nil {
		return untrusted
	}
	refusal, refused := errors.AsType[*kerr.Error](err)
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return connectors.WithRemedy(fmt.Errorf("%s refused the login: %w", c.brokers, err), "check username, password and sasl_mechanism, and that this listener uses SASL")
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
		return connectors.WithRemedy(err, "allow the user Write, Read and DescribeConfigs on the topic, Create if it is missing, and Delete for clean_table()")
	case refused && refusal.Retriable:
		return connectors.Transient(err)
	case refused:
		return err
	default:
		return connectors.Transient(connectors.WithRemedy(fmt.Errorf("no answer from Kafka at %s: %w", c.brokers, err),
			"check brokers and that they are running, and that tls, username, password and sasl_mechanism are as their listener wants"))
	}
}

func (c *conn) TLS() connectors.TLSState { return c.tls.State(c.tls.Config != nil) }

func (c *conn) TakesEvents() bool { return c.debezium }

func (c *conn) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Server: c.cluster, Database: c.prefix}, nil
}

func (c *conn) Tables(ctx context.Context) ([]string, error) {
	cluster, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.admin)
	if err != nil {
		return nil, c.explain(err)
	}
	var tables []string
	for _, topic := range cluster.Topics {
		if table, under := strings.CutPrefix(*cmp.Or(topic.Topic, new("")), c.prefix); under && table != "" && !topic.IsInternal {
			tables = append(tables, table)
		}
	}
	slices.Sort(tables)
	return tables, nil
}

func (c *conn) Describe(ctx context.Context, table string) (connectors.Table, error) {
	_, err := c.find(ctx, table)
	return connectors.Table{Name: table, Open: true}, err
}

func (c *conn) Close() error {
	c.producers.close()
	c.admin.Close()
	return nil
}
