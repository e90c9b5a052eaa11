#include "core/base/text.h"
#include "tool/cli/command.h"

namespace onnxfold::tool {
namespace {

struct CommandFlags {
  std::string name, summary;
  /// For their descriptions only: what they write into is gone.
  std::vector<Flag> flags;
};

std::vector<CommandFlags> describeCommands() {
  std::vector<CommandFlags> commands;
  for (const CommandInfo& info : allCommands()) {
    if (info.isHidden) continue;
    FlagGroups groups = info.make()->flags();
    groups.push_back(Console().flags());
    std::vector<Flag>& flags = commands.emplace_back(CommandFlags{info.name, info.summary}).flags;
    for (const FlagGroup& group : groups) flags.insert(flags.end(), group.flags.begin(), group.flags.end());
    flags.push_back({"-h,--help", "", "show the help"});
  }
  return commands;
}

/// In single quotes, as all three shells read them.
std::string shellWord(std::string_view text) { return cat('\'', join(split(text, '\''), R"('\'')"), '\''); }

std::string bashScript(const std::vector<CommandFlags>& commands) {
  std::string names, cases;
  for (const CommandFlags& command : commands) {
    names += " " + command.name;
    std::string flags, arguments, values;
    for (const Flag& flag : command.flags) {
      if (flag.isPositional()) {
        arguments += join(flag.choices, " ");
        continue;
      }
      flags += cat(flags.empty() ? "" : " ", join(flag.spellings(), " "));
      if (flag.isSwitch()) continue;
      values += cat("        ", join(flag.spellings(), "|"), ") words=", shellWord(join(flag.choices, " ")), " ;;\n");
    }
    cases += cat("    ", command.name, ")\n      case $previous in\n", values,
                 "        *) [[ $current == -* ]] && words=", shellWord(flags), " || words=", shellWord(arguments),
                 " ;;\n      esac ;;\n");
  }
  return cat(R"(_onnxfold() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words= listed=
  [[ $current == *,* ]] && listed=${current%,*},
  case ${COMP_WORDS[1]} in
)",
             cases, "  esac\n  ((COMP_CWORD == 1)) && words=", shellWord("--help --version" + names), R"(
  COMPREPLY=($(compgen -P "$listed" -W "$words" -- "${current##*,}"))
}
complete -o default -F _onnxfold onnxfold
)");
}

std::string zshAction(const Flag& flag) {
  if (flag.choices.empty()) return flag.has(Flag::kPath) || flag.value.ends_with("FILE") ? "_files" : " ";
  const std::string choices = join(flag.choices, " ");
  return flag.has(Flag::kRepeatable) ? "_values -s , item " + choices : cat('(', choices, ')');
}

std::string zshScript(const std::vector<CommandFlags>& commands) {
  std::string names, cases;
  for (const CommandFlags& command : commands) {
    names += cat("    ", shellWord(cat(command.name, ':', command.summary)), '\n');
    cases += cat("    ", command.name, ") _arguments");
    for (const Flag& flag : command.flags) {
      const std::string repeat = flag.has(Flag::kRepeatable) ? "*" : "";
      for (const std::string& spelling : flag.spellings()) {
        const std::string head = flag.isPositional() ? repeat : cat(repeat, spelling, '[', flag.help, ']');
        cases += " \\\n      " + shellWord(flag.isSwitch() ? head : cat(head, ":value:", zshAction(flag)));
      }
    }
    cases += " ;;\n";
  }
  return cat("#compdef onnxfold\n_onnxfold() {\n  local -a commands=(\n", names, R"(  )
  ((CURRENT == 2)) && { _describe command commands; return }
  shift words
  ((CURRENT--))
  case $words[1] in
)",
             cases, R"(  esac
}
if [[ $funcstack[1] == _onnxfold ]]; then _onnxfold "$@"; else compdef _onnxfold onnxfold; fi
)");
}

std::string fishScript(const std::vector<CommandFlags>& commands) {
  std::string script;
  for (const CommandFlags& command : commands) {
    script += cat("complete -c onnxfold -f -n __fish_use_subcommand -a ", command.name, " -d ",
                  shellWord(command.summary), '\n');
    for (const Flag& flag : command.flags) {
      if (flag.isPositional() && flag.choices.empty()) continue;
      script += cat("complete -c onnxfold -n '__fish_seen_subcommand_from ", command.name, '\'');
      if (!flag.isPositional()) {
        for (const std::string& name : flag.spellings())
          script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
        script += cat(flag.isSwitch() ? "" : " -r", " -d ", shellWord(flag.help));
      }
      script += flag.choices.empty() ? "\n" : cat(" -f -a ", shellWord(join(flag.choices, " ")), '\n');
    }
  }
  return script;
}

class Completions : public Command {
 public:
  FlagGroups flags() override {
    Flag shell = choiceFlag("SHELL", {"bash", "zsh", "fish"}, "bash, zsh or fish", [this](size_t index) {
      script_ = index == 0 ? bashScript : index == 1 ? zshScript : fishScript;
    });
    shell.traits = Flag::kRequired;
    return {{"Arguments", {shell}}};
  }

  ExitStatus run(Console& console) override {
    console.print(script_(describeCommands()));
    return kDone;
  }

 private:
  std::string (*script_)(const std::vector<CommandFlags>&) = nullptr;
};

}  // namespace

CommandInfo completionsCommand() {
  return {"completions",
          "SHELL",
          "print a completion script for bash, zsh or fish",
          {"source <(onnxfold completions bash)", "onnxfold completions fish > onnxfold.fish"},
          makeCommand<Completions>};
}

}  // namespace onnxfold::tool
