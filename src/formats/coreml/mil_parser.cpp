#include <algorithm>

#include "formats/coreml/mil_shapes.h"
#include "formats/coreml/mil_text.h"
#include "formats/coreml/mil_values.h"
#include "formats/coreml/scope.h"
#include "support/interruption.h"

namespace aneroid::coreml {
namespace {

std::vector<Attribute> parse_attributes(MilLexer& lexer, WeightReader& weights) {
  std::vector<Attribute> attributes;
  if (lexer.peek() == '[') {
    lexer.list('[', ']', [&] {
      std::string name(lexer.word());
      lexer.expect('=');
      attributes.push_back({std::move(name), parse_literal(lexer, weights)});
    });
  }
  std::ranges::sort(attributes, {}, &Attribute::name);
  return attributes;
}

class FunctionParser {
 public:
  FunctionParser(MilLexer& lexer, WeightReader& weights) : lexer_(lexer), weights_(weights) {}

  Function parse() && {
    function_.name = lexer_.word();
    lexer_.expect('<');
    const std::string_view tag = lexer_.word();
    function_.opset_name = opset_named(tag) == Opset::Future ? tag : name_of(opset_named(tag));
    lexer_.expect('>');
    function_.inputs = parse_parameters();
    function_.attributes = parse_attributes(lexer_, weights_);
    const size_t mark = scope_.enter();
    parse_body(function_.body);
    scope_.leave(mark);
    lexer_.accept(';');
    number_ops(function_);
    derive_signature(function_);
    return std::move(function_);
  }

 private:
  using Declaration = std::pair<std::string_view, Type>;

  Declaration parse_declaration() {
    Type type = parse_type(lexer_);
    return {lexer_.word(), std::move(type)};
  }

  ValueId define(Declaration declared) {
    return scope_.define(declared.first, {std::string(declared.first), std::move(declared.second)});
  }

  std::vector<ValueId> parse_parameters() {
    std::vector<ValueId> ids;
    lexer_.list('(', ')', [&] { ids.push_back(define(parse_declaration())); });
    return ids;
  }

  void parse_body(Block& block) {
    lexer_.expect('{');
    while (!lexer_.accept('}')) {
      block.ops.push_back(parse_op());
    }
    lexer_.expect('-');
    lexer_.expect('>');
    lexer_.list('(', ')', [&] { block.outputs.push_back(scope_.find(lexer_.word())); });
  }

  Block parse_block() {
    Block block;
    const size_t mark = scope_.enter();
    block.inputs = parse_parameters();
    block.attributes = parse_attributes(lexer_, weights_);
    parse_body(block);
    scope_.leave(mark);
    return block;
  }

  ValueId parse_operand() {
    // A variable may be called `state` or `bool`; only a type has a bracket after it.
    const char next = lexer_.peek_after_word();
    if (next != '(' && next != '<') {
      return scope_.find(lexer_.word());
    }
    const LiteralPtr literal = parse_literal(lexer_, weights_);
    return scope_.define("", {"", literal->type, literal});
  }

  Argument parse_argument() {
    Argument argument{std::string(lexer_.word())};
    lexer_.expect('=');
    if (lexer_.peek() == '(') {
      lexer_.list('(', ')', [&] { argument.values.push_back(parse_operand()); });
    } else {
      argument.values.push_back(parse_operand());
    }
    return argument;
  }

  Op parse_op() {
    Interruptible::poll();
    std::vector<Declaration> outputs;
    if (lexer_.peek_after_word() != '(') {
      outputs.push_back(parse_declaration());
      while (lexer_.accept(',')) {
        outputs.push_back(parse_declaration());
      }
      lexer_.expect('=');
    }
    Op op{std::string(lexer_.word())};
    lexer_.list('(', ')', [&] { op.inputs.push_back(parse_argument()); });
    op.attributes = parse_attributes(lexer_, weights_);
    while (lexer_.peek() == '(') {
      op.blocks.push_back(parse_block());
    }
    lexer_.expect(';');
    for (Declaration& output : outputs) {
      op.outputs.push_back(define(std::move(output)));
    }
    normalise(function_, op);
    return op;
  }

  MilLexer& lexer_;
  WeightReader& weights_;
  Function function_;
  Scope scope_{function_};
};

Program parse_program(MilLexer& lexer, WeightReader& weights) {
  if (!lexer.accept_word("program")) {
    lexer.unexpected("`program`");
  }
  lexer.list('(', ')', [&] { lexer.real(); });
  Program program{.specification_version = 0, .attributes = parse_attributes(lexer, weights)};
  lexer.expect('{');
  while (lexer.accept_word("func")) {
    program.functions.push_back(FunctionParser(lexer, weights).parse());
    program.specification_version = std::max(
        program.specification_version, specification_version(program.functions.back().opset()));
  }
  lexer.expect('}');
  if (lexer.peek() != 0) {
    lexer.unexpected("the end of the text");
  }
  require(!program.functions.empty(), "the program has no functions");
  return program;
}

void choose_default_function(Program& program) {
  std::vector<std::string_view> names(program.functions.size());
  std::ranges::transform(program.functions, names.begin(), &Function::name);
  if (names.size() > 1 || names[0] != "main") {
    program.default_function = std::ranges::count(names, "main") > 0 ? "main" : names[0];
    program.specification_version =
        std::max(program.specification_version, specification_version(Opset::Ios18));
  }
  std::ranges::sort(names);
  require(std::ranges::adjacent_find(names) == names.end(),
          "two of its functions have the same name");
}

}  // namespace

bool looks_like_mil(std::string_view text) {
  MilLexer lexer(text);
  return lexer.accept_word("program") && lexer.peek() == '(';
}

Program parse_mil(std::string_view text, FileFinder find_weights) {
  MilLexer lexer(text);
  WeightReader weights(std::move(find_weights));
  Program program;
  try {
    program = parse_program(lexer, weights);
  } catch (const Error& error) {
    fail("line {}: {}", lexer.line(), error.what());
  }
  choose_default_function(program);
  program.missing_weights = weights.missing();
  return program;
}

}  // namespace aneroid::coreml
