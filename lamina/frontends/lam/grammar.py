"""The grammar, which is LALR(1). Expressions are Python's.

The tokens that it declares are made in `tokens.py`. Rules marked `!` keep their punctuation, for its place.
"""

GRAMMAR = r"""
start: (_item _END)*
_item: import_ | const | def_ | pipeline | schedule

import_: _IMPORT STRING
const: _CONST NAME "=" expression
def_: _DEF NAME "(" optional{NAME} ")" "=" expression
pipeline: _PIPELINE NAME "(" optional{parameter} ")" "->" "(" some{parameter} ")" block{statement}
parameter: NAME ":" type ["=" expression]
type: NAME [indices] [_BORDER reference]

?statement: reference ":" type                                  -> declaration
          | reference [indices] assign expression clauses       -> assignment
          | reference [indices] assign disjunction only_if      -> assignment
          | reference ("," reference)+ "=" expression           -> unpacking
          | "assert" expression ["," STRING]                    -> assertion
          | loop block{statement}                               -> for_
          | "repeat" [NAME "in"] expression ["while" expression] block{statement} -> repeat
!?assign: "=" | "+=" | "-=" | "*="
clauses: (loop (loop | filter)*)?
only_if: filter
loop: "for" NAME "in" disjunction
filter: "if" disjunction

schedule: _SCHEDULE NAME "for" NAME block{scheduling}
?scheduling: reference | path
           | loop block{scheduling}                             -> schedule_for

?expression: disjunction | disjunction "if" disjunction "else" expression -> conditional
!?disjunction: conjunction | disjunction "or" conjunction       -> binary
!?conjunction: negation | conjunction "and" negation            -> binary
!?negation: comparison | "not" negation                         -> unary
!?comparison: bit_or (("<" | "<=" | ">" | ">=" | "==" | "!=") bit_or)*
!?bit_or: bit_xor | bit_or "|" bit_xor                          -> binary
!?bit_xor: bit_and | bit_xor "^" bit_and                        -> binary
!?bit_and: shift | bit_and "&" shift                            -> binary
!?shift: sum | shift ("<<" | ">>") sum                          -> binary
!?sum: product | sum ("+" | "-") product                        -> binary
!?product: factor | product ("*" | "/" | "//" | "%") factor     -> binary
!?factor: power | ("+" | "-" | "~") factor                      -> unary
!?power: atom | atom "**" factor                                -> binary
!?atom: reference | path
      | (NUMBER | "True" | "False")                             -> number
      | "(" expression ")"                                      -> parenthesized
      | "[" some{expression} "]"                                -> rows
      | atom "[" some{expression} "]"                           -> subscript
      | NAME "(" expression generator ")"                       -> reduce
generator: loop (loop | filter)*
?reference: NAME | call
!call: NAME "(" optional{argument} ")"
path: reference ("." (reference | staging))+
!staging: "in" "(" optional{argument} ")"                       -> call
argument: [NAME "="] expression
?indices: "[" some{expression} "]"

block{item}: "{" (item _END)* "}"
optional{item}: (item ("," item)* ","?)?
some{item}: item ("," item)* ","?

NAME: /[A-Za-z_][A-Za-z0-9_]*/
NUMBER: /0[xX]\w*|\.?[0-9]([eE][+-]|[\w.])*/
STRING: /"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'/
_END: "\n"
%declare _IMPORT _CONST _DEF _PIPELINE _SCHEDULE _BORDER
%ignore /[^\S\n]+|#[^\n]*|\\\n/
"""

# Only a file that defines a network pays for the making of these rules' tables.
NETWORK_RULES = r"""
%extend _item: network | loaded

network: _NETWORK NAME "(" optional{parameter} ")" [_WEIGHTS expression] block{step}
loaded: _NETWORK NAME "=" _LOAD STRING
?step: expression
     | NAME ("," NAME)* "=" some{expression}                    -> naming
     | _RETURN some{expression}                                 -> return_
     | loop block{step}                                         -> steps_for

%extend atom: STRING                                            -> text
      | items | applied
!items: "(" expression "," optional{expression} ")" | "(" ")" | "[" "]"
!applied: (call | applied) "(" optional{argument} ")"
%declare _NETWORK _WEIGHTS _LOAD _RETURN
"""
