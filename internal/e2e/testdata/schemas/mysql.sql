CREATE TABLE countries (
  code CHAR(2) PRIMARY KEY,
  name VARCHAR(60) NOT NULL,
  UNIQUE KEY name (name)
) COMMENT 'Where it''s sold: größe \\ "all"';

CREATE TABLE people (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  email VARCHAR(120) NOT NULL COMMENT 'How we reach them',
  nick VARCHAR(20) COLLATE utf8mb4_bin,
  country CHAR(2) DEFAULT 'NL',
  boss BIGINT UNSIGNED,
  mood ENUM('glad', 'it''s, sad', '3') NOT NULL DEFAULT 'glad',
  rights SET('r', 'w') DEFAULT 'r',
  motto VARCHAR(40) NOT NULL DEFAULT 'it''s \\ größe',
  bio TEXT,
  token VARCHAR(36) DEFAULT (uuid()),
  active TINYINT(1) NOT NULL DEFAULT 1,
  flags BIT(4) DEFAULT b'101',
  salt VARBINARY(4) DEFAULT 0xCAFE,
  born DATE DEFAULT '1990-02-03',
  joined DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3),
  seen TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
  prefs JSON DEFAULT (json_object()),
  UNIQUE KEY by_email (email),
  UNIQUE KEY by_nick (nick(8)),
  KEY name (motto, joined DESC),
  KEY by_bio (bio(30)),
  FULLTEXT KEY words (bio),
  CONSTRAINT lives_in FOREIGN KEY (country) REFERENCES countries (code) ON UPDATE CASCADE ON DELETE SET NULL,
  CONSTRAINT reports_to FOREIGN KEY (boss) REFERENCES people (id) ON DELETE SET NULL,
  CONSTRAINT has_at CHECK (email REGEXP '@'),
  CONSTRAINT has_motto CHECK (char_length(motto) > 1),
  CONSTRAINT not_anon CHECK (email <> 'anon'),
  CONSTRAINT born_late CHECK (born >= '1900-01-01')
);

CREATE TABLE `order` (
  id INT AUTO_INCREMENT PRIMARY KEY,
  person BIGINT UNSIGNED NOT NULL,
  seat INT NOT NULL,
  `größe "x"` DECIMAL(8,2) NOT NULL DEFAULT -1.50,
  twice INT AS (seat * 2) STORED,
  UNIQUE KEY people (seat),
  KEY `an index with a name of sixty-four characters, which is too long` (person, seat),
  CONSTRAINT placed_by FOREIGN KEY (person) REFERENCES people (id) ON DELETE CASCADE,
  CONSTRAINT sized CHECK (`größe "x"` BETWEEN -10 AND 1000 AND seat NOT IN (-1, -2))
);

CREATE TABLE items (
  order_id INT,
  line INT,
  qty INT NOT NULL DEFAULT 1,
  price INT NOT NULL DEFAULT 0,
  PRIMARY KEY (order_id, line),
  CONSTRAINT part_of FOREIGN KEY (order_id) REFERENCES `order` (id) ON DELETE CASCADE ON UPDATE CASCADE,
  CONSTRAINT worth CHECK (qty * price >= 0)
);

CREATE TABLE notes (
  id INT AUTO_INCREMENT PRIMARY KEY,
  order_id INT,
  line INT,
  email VARCHAR(120),
  CONSTRAINT about FOREIGN KEY (order_id, line) REFERENCES items (order_id, line) ON DELETE CASCADE,
  CONSTRAINT written_by FOREIGN KEY (email) REFERENCES people (email) ON UPDATE CASCADE ON DELETE CASCADE
);

ALTER TABLE countries ADD head BIGINT UNSIGNED, ADD CONSTRAINT led_by FOREIGN KEY (head) REFERENCES people (id) ON DELETE RESTRICT;
CREATE VIEW bosses AS SELECT boss FROM people;
CREATE TRIGGER stamp BEFORE INSERT ON notes FOR EACH ROW SET NEW.line = NEW.line;
CREATE FUNCTION half(n INT) RETURNS INT DETERMINISTIC RETURN n DIV 2;
